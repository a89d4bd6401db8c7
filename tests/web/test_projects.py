"""A project's page, used as its owner would use it."""

import json

import pytest
from playwright.sync_api import expect

from tests.api.calls import binary, ended, finish, leaking, ok, upload, wide_csv
from tests.web.gestures import button, column, tab_to

MARKUP = "<b>x</b> &amp; %{y}"


@pytest.fixture
def refusals():
    return {"status of 401", "status of 404", "status of 409", "status of 422"}


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def project(api, name):
    return ok(api.get(f"/v1/projects/{name}"))


def agree(page, action):
    button(page.get_by_role("dialog"), action).click()


def expect_current(page, job):
    expect(page.get_by_text(f"Job {job['id'][-6:]} has been current")).to_be_visible()


def test_the_track_record_marks_switches_and_held_batches(page, visit, api):
    def week(seed):
        body = binary(models=3, seed=seed)
        return body | {"predictions": {MARKUP + k: v for k, v in body["predictions"].items()}}

    finish(api, upload(api, week(0)), project="charted")
    for body in (
        week(1) | {"job": {"max_members": 1}},
        week(2) | {"labels": ["no"] * 200},
    ):
        ended(api, ok(api.post("/v1/projects/charted/rows", json=body), 202)["id"])
    page.set_viewport_size({"width": 375, "height": 700})
    visit("/#/projects/charted")
    chart = region(page, "Track record").locator(".chart")
    expect(chart.locator(".legend")).to_be_visible()
    traces = {trace["name"]: trace for trace in chart.evaluate("node => node.data")}
    record = project(api, "charted")["track_record"][::-1]
    fields = {"Deployed": "score", "Expected": "expected", "Best single": "best_single_score"}
    for name, field in fields.items():
        assert traces[name]["y"] == [entry[field] for entry in record]
    assert [traces[name]["x"] for name in ("Deployed", "Held")] == [[2, 3], [3]]
    assert traces["Switch"]["x"] == [2.5, 2.5, None]
    assert "&lt;b&gt;x" in traces["Switch"]["hovertext"][0]
    assert "&lt;b&gt;x" in traces["Deployed"]["hovertext"][0]
    expect(region(page, "Track record")).to_contain_text(MARKUP)
    expect(column(page, "Batches", 2)).to_have_text(["held left out", "", ""])
    assert page.locator("html, .scroll").evaluate_all(
        "all => all.every(box => box.scrollWidth <= box.clientWidth)"
    )


def test_a_batch_is_added_and_taken_back(page, visit, api):
    first = finish(api, upload(api, binary()), project="fed")
    visit("/#/projects/fed")
    expect(region(page, "Track record")).to_contain_text("No batch has a score yet")

    def add(content):
        file = {"name": "week.csv", "mimeType": "text/csv", "buffer": content}
        page.get_by_label("Predictions for new rows").set_input_files(file)
        button(page, "Add batch").click()

    add(b"m0,m1\n0.1,0.2\n")
    expect(region(page, "Batches").get_by_role("alert")).to_contain_text("label")
    add(wide_csv(binary(seed=1) | {"labels": ["no"] * 200}))
    expect(region(page, "Held job")).to_contain_text("promote it")
    expect(page.get_by_label("Predictions for new rows")).to_have_value("")
    expect_current(page, first)

    button(page, "Take back batch 2").click()
    agree(page, "Take back")
    expect(region(page, "Held job")).to_be_hidden()
    expect(column(page, "Batches", 1)).to_have_text(["Batch 1 upload"])
    assert project(api, "fed")["track_record"] == []


def test_an_open_page_follows_its_project_and_steers_it_by_keyboard(page, visit, api):
    dataset = upload(api, binary())
    first = finish(api, dataset, project="steered", method="best_single")
    visit("/#/projects/steered")
    tab_to(page, button(page, "Pin"))
    second = finish(api, dataset, project="steered", method="all_models")
    expect_current(page, second)
    with page.expect_download() as download:
        button(page, "Download recipe").dispatch_event("click")
    assert json.loads(download.value.path().read_text())["source"]["job_id"] == second["id"]
    page.keyboard.press("Enter")
    expect(button(page, "Unpin")).to_be_focused()

    third = finish(api, dataset, project="steered")
    expect(region(page, "Held job")).to_contain_text("pinned")
    tab_to(page, button(page, "Promote"))
    page.keyboard.press("Enter")
    tab_to(page, button(page.get_by_role("dialog"), "Promote"))
    page.keyboard.press("Enter")
    expect_current(page, third)

    button(page, f"Roll back to job {first['id'][-6:]}").click()
    agree(page, "Roll back")
    expect_current(page, first)
    expect(column(page, "Members", 1)).to_have_count(1)
    button(page, "Unpin").click()
    expect(button(page, "Pin")).to_be_visible()
    assert project(api, "steered")["pinned"] is False

    assert api.delete("/v1/projects/steered").status_code == 204
    expect(page.get_by_role("alert")).to_contain_text("There is no project steered")
    expect(button(page, "Download recipe")).to_be_hidden()


def test_a_project_with_no_current_job_says_what_to_do(page, visit, api):
    job = finish(api, upload(api, leaking(MARKUP)), project="blocked", method="all_models")
    visit("/#/projects/blocked")
    expect(region(page, "Nothing to deploy yet")).to_contain_text("start another job")
    expect(region(page, "Held job")).to_contain_text(MARKUP)
    expect(button(page, "Download recipe")).to_be_hidden()
    button(page, "Promote").click()
    agree(page, "Promote")
    expect_current(page, job)
    # A finding names this export.
    expect(page.locator(".notice strong", has_text="Best single model").first).to_be_visible()
    expect(region(page, "Export").get_by_role("option", name="Best single model")).to_have_count(1)
