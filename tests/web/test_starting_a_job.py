"""The dashboard, from dropped files to a started job, and its page of datasets."""

import os
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.api.calls import (
    ENDLESS,
    QUICK,
    as_csv,
    binary,
    ended,
    finish,
    ok,
    regression,
    submit,
    upload,
    walk,
)
from tests.web.gestures import button, column, drop, tab_to

MARKUP = "<b>x</b> &amp; `include`"
PHONE = {"width": 375, "height": 700}


def write(path, columns):
    """Write a CSV file, as if some seconds after its last version."""
    later = path.stat().st_mtime + 5 if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_csv(columns))
    if later:
        os.utime(path, (later, later))
    return path


def wide(models=3, **others):
    body = binary(models, rows=60)
    return {**body["predictions"], "label": body["labels"], **others}


def control(page, label):
    return page.get_by_label(label, exact=True)


def menu(page, name):
    return page.get_by_role("combobox", name=name, exact=True)


def give(page, path, how="drop"):
    if how == "drop":
        drop(page, control(page, "Predictions"), path)
    else:
        control(page, "Predictions").set_input_files(path)


def expect_models(page, *names):
    expect(column(page, "Models", 1)).to_have_text(list(names))


def started(page, api):
    """The job whose page has opened, and its dataset."""
    page.wait_for_url(re.compile(r"#/jobs/\w+"))
    job = ok(api.get(f"/v1/jobs/{page.url.rpartition('/')[2]}"))
    return job, ok(api.get(f"/v1/datasets/{job['dataset_id']}"))


def start(page, api, method="best_single"):
    menu(page, "Method").select_option(method)
    button(page, "Start").click()
    return started(page, api)


def names(dataset):
    return [model["name"] for model in dataset["models"]]


def stored(api):
    return len(walk(api, "/v1/datasets")), len(walk(api, "/v1/jobs"))


def expect_on_screen(page, *controls):
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for own in controls:
        own.evaluate("node => scrollBy(0, node.getBoundingClientRect().top - 100)")
        expect(own).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("how", ["drop", "choose"])
def test_a_file_that_is_given_again_is_read_afresh(page, visit, api, tmp_path, how):
    file = write(tmp_path / "oof.csv", wide(m1=[""] * 60))
    visit("/")
    give(page, file, how)
    expect(page.get_by_role("alert")).to_contain_text("m1")
    give(page, write(file, wide(3)), how)
    expect_models(page, "m0", "m1", "m2")
    expect(page.get_by_role("alert")).to_have_count(0)
    give(page, write(file, wide(2)), how)
    expect_models(page, "m0", "m1")
    job, dataset = start(page, api)
    assert (names(dataset), job["spec"]["name"]) == (["m0", "m1"], "oof.csv")


def test_a_dropped_file_that_changed_is_shown_again_before_a_job_starts(page, visit, api, tmp_path):
    visit("/")
    give(page, file := write(tmp_path / "oof.csv", wide(4)))
    expect_models(page, "m0", "m1", "m2", "m3")
    write(file, wide(3))
    page.get_by_text("Reading options").click()
    menu(page, "Task").select_option("binary")
    expect_models(page, "m0", "m1", "m2")

    write(file, wide(2))
    before = stored(api)
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("changed on disk")
    expect_models(page, "m0", "m1")
    assert stored(api) == before
    assert names(start(page, api)[1]) == ["m0", "m1"]


def test_start_shows_a_file_that_was_mended_on_disk_before_it_uses_it(page, visit, api, tmp_path):
    visit("/")
    give(page, file := write(tmp_path / "`include`.csv", wide(m1=["x"] * 60)))
    expect(page.get_by_role("alert")).to_contain_text("`include`.csv")
    write(file, wide(2))
    before = stored(api)
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("only now been read")
    expect_models(page, "m0", "m1")
    assert stored(api) == before


def test_a_chosen_file_that_changed_is_asked_for_again(page, visit, api, tmp_path):
    visit("/")
    give(page, file := write(tmp_path / "oof.csv", wide(3)), "choose")
    expect_models(page, "m0", "m1", "m2")
    write(file, wide(2))
    button(page, "Start").click()
    expect(page.get_by_role("alert").first).to_contain_text("'oof.csv' has changed on disk")
    with page.expect_file_chooser() as chooser:
        button(page, "Replace oof.csv").click()
    chooser.value.set_files(file)
    expect_models(page, "m0", "m1")
    assert names(start(page, api)[1]) == ["m0", "m1"]


@pytest.mark.parametrize("how", ["drop", "choose"])
def test_a_nested_folder_is_read_with_its_paths(page, visit, api, tmp_path, how):
    columns, run = wide(3), tmp_path / "run"
    for model in ("m0", "m1"):
        write(run / "models" / model / "oof.csv", {"prediction": columns[model]})
    write(run / "labels.csv", {"label": columns["label"]})
    write(run / ".cache" / "old.csv", {"stale": columns["m2"]})
    visit("/")
    if how == "drop":
        give(page, run)
    else:
        with page.expect_file_chooser() as chooser:
            button(page, "Choose a folder").click()
        chooser.value.set_files(run)
    expect_models(page, "m0", "m1")
    expect(page.get_by_role("listitem").first).to_contain_text("run/ 3 files")
    if how == "drop":
        write(run / "models" / "m2" / "oof.csv", {"prediction": columns["m2"]})
        button(page, "Read again").click()
        expect_models(page, "m0", "m1", "m2")
    shown = column(page, "Models", 1).all_text_contents()
    assert names(start(page, api)[1]) == shown


def test_files_are_added_replaced_and_removed_and_nothing_is_stored(page, visit, api, tmp_path):
    files = {name: write(tmp_path / f"{name}.csv", {name: own}) for name, own in wide(4).items()}
    before = stored(api)
    visit("/")
    give(page, files["m0"])
    expect(page.get_by_role("alert")).to_contain_text("Labels")
    drop(page, control(page, "Labels"), files["label"])
    give(page, files["m1"])
    give(page, files["m2"], "choose")
    expect_models(page, "m0", "m1", "m2")
    with page.expect_file_chooser() as chooser:
        button(page, "Replace m1.csv").click()
    chooser.value.set_files(files["m3"])
    expect_models(page, "m0", "m3", "m2")
    tab_to(page, button(page, "Remove m0.csv"))
    page.keyboard.press("Enter")
    expect_models(page, "m3", "m2")
    assert stored(api) == before


def test_roles_and_costs_are_set_in_place_even_after_a_refusal(page, visit, api, tmp_path):
    others = {"target": ["no", "yes"] * 30, "site": list("abc") * 20, MARKUP: ["a b", "c"] * 30}
    visit("/")
    give(page, file := write(tmp_path / "oof.csv", wide(2, **others)))
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("Label")
    expect(alert).not_to_contain_text("label_column")
    expect(column(page, "Columns", 1)).to_have_text(["m0", "m1", "label", *others])
    expect(column(page, "Columns", 2).nth(4)).to_have_text("a, b, c")
    menu(page, "Role of label").select_option("Label")
    expect(alert).to_contain_text("'site'")
    expect(menu(page, "Role of target").locator(":checked")).to_have_text("Ignored (guessed)")
    control(page, "Cost of m1").fill("7")
    menu(page, "Role of site").select_option("Group")
    expect(alert).to_contain_text(MARKUP)
    ignore = menu(page, f"Role of {MARKUP}")
    ignore.focus()
    ignore.press("End")
    expect(alert).to_have_count(0)
    expect(ignore).to_be_focused()
    expect(menu(page, "Role of m0").locator(":checked")).to_have_text("Model (guessed)")

    give(page, write(file, wide(2)))
    expect(column(page, "Columns", 2).first).to_have_text("No longer in the files")
    expect(alert).to_contain_text("there is no column 'site'")
    give(page, write(file, wide(2, site=others["site"])))
    expect(alert).to_have_count(0)
    _, dataset = start(page, api)
    assert [model["cost"] for model in dataset["models"]] == [1, 7]
    assert dataset["options"]["group_column"] == "site"


def test_messages_use_the_pages_words(page, visit, api, refusals):
    refusals.update({"status of 422", "status of 404"})
    visit(f"/#/datasets/{upload(api, binary(3))}")
    for model in ("m0", "m1"):
        menu(page, f"Use {model}").select_option("Always")
    control(page, "Max members").fill("1")
    button(page, "Start").click()
    expect(page.get_by_role("alert").locator("strong")).to_contain_text(["Max members", "Always"])
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("max_members|include"))
    page.goto("/#/datasets/ds_none")
    expect(page.get_by_role("alert")).to_contain_text("Datasets page")

    reworded = {
        "Fix it, or list 'a' in the option `ignore_columns`.": "Fix it, or mark 'a' as Ignored.",
        "Name it in `label_column`.": "Mark it as Label.",
        "Set `missing` to 'drop_rows'.": "Set Missing predictions to 'drop rows'.",
        "options.id_column: no column '`include`'.": "The role Id: no column '`include`'.",
        "job.operating_point.min_recall: too low.": "Minimum recall: too low.",
        "A model's `constructor` isn't `exclude`.": "A model's constructor isn't Never.",
    }
    script = """async (messages) => {
        const { failure } = await import("./assets/dom.js");
        return messages.map((message) => failure(message).textContent);
    }"""
    assert page.evaluate(script, list(reworded)) == list(reworded.values())


def test_start_after_a_lost_answer_opens_the_same_job(page, visit, api, refusals, tmp_path):
    refusals.add("ERR_CONNECTION_RESET")
    visit("/")
    give(page, write(tmp_path / "oof.csv", wide()))
    menu(page, "Method").select_option("best_single")
    datasets, jobs = stored(api)
    # The browser sends the request as usual, and loses the connection when the answer comes.
    network = page.context.new_cdp_session(page)
    lose = {"errorReason": "ConnectionReset"}
    network.on(
        "Fetch.requestPaused",
        lambda paused: network.send(
            "Fetch.failRequest", {"requestId": paused["requestId"], **lose}
        ),
    )
    answers = {"urlPattern": "*/v1/jobs", "requestStage": "Response"}
    network.send("Fetch.enable", {"patterns": [answers]})
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert stored(api) == (datasets + 1, jobs + 1)
    network.send("Fetch.disable")
    button(page, "Start").click()
    started(page, api)
    assert stored(api) == (datasets + 1, jobs + 1)


def test_the_first_click_on_start_counts_after_typing_an_option(page, visit, api, tmp_path):
    page.set_viewport_size(PHONE)  # Here Start is below the reading, whose height changes.
    visit("/")
    give(page, write(tmp_path / "oof.csv", wide()))
    expect_models(page, "m0", "m1", "m2")
    menu(page, "Method").select_option("best_single")
    page.get_by_text("Reading options").click()
    control(page, "Positive class").press_sequentially("no")
    button(page, "Start").hover()
    with page.expect_request_finished(lambda request: request.method == "POST"):
        page.mouse.down()
    page.evaluate("new Promise(requestAnimationFrame)")
    page.mouse.up()
    assert started(page, api)[1]["positive_class"] == "no"


def test_the_form_clears_none_of_a_projects_settings(page, visit, api):
    dataset = upload(api, binary(4))
    settings = {"method": "forward_selection", "include": ["m0"], "exclude": ["m1"]}
    finish(api, dataset, project="kept", **settings)
    visit(f"/#/datasets/{dataset}")
    menu(page, "Project").fill("kept")
    button(page, "Start").click()
    assert started(page, api)[0]["spec"].items() >= settings.items()


def test_the_form_offers_a_project_an_operating_point_and_a_cascade(page, visit, api):
    visit(f"/#/datasets/{upload(api, binary(3))}")
    menu(page, "Project").fill("churn")
    menu(page, "Operating point").select_option("Minimum recall")
    page.get_by_label("Its value").fill("0.9")
    menu(page, "Use m2").select_option("Never")
    spec = start(page, api)[0]["spec"]
    assert (spec["project"], spec["exclude"]) == ("churn", ["m2"])
    assert spec["operating_point"] == {"min_recall": 0.9}

    page.go_back()
    menu(page, "Operating point").select_option("Error costs")
    control(page, "Cost of predicting no when it is yes").fill("5")
    control(page, "Max cost").fill("2")
    job, _ = start(page, api, "cascade")
    api.post(f"/v1/jobs/{job['id']}/cancel")
    assert job["spec"]["operating_point"] == {"error_costs": {"yes": {"no": 5}}}
    assert job["spec"]["method"] == "cascade"


def test_quantiles_go_from_a_drop_to_a_job(page, visit, api, tmp_path):
    body = regression(2, rows=60)
    columns = {
        f"{model}_q{level}": np.add(values, level - 0.5)
        for model, values in body["predictions"].items()
        for level in (0.1, 0.5, 0.9)
    }
    visit("/")
    give(page, write(tmp_path / "forecasts.csv", {**columns, "y": body["labels"]}))
    page.get_by_text("Reading options").click()
    menu(page, "Task").select_option("quantile")
    expect_models(page, "m0", "m1")
    expect(page.locator(".figures")).to_contain_text("0.1, 0.5, 0.9")
    expect(menu(page, "Operating point")).to_be_hidden()
    job, _ = start(page, api)
    assert (job["spec"]["metric"], ended(api, job["id"])["status"]) == ("pinball", "succeeded")


def test_a_new_job_begins_with_an_earlier_jobs_settings(page, visit, api):
    dataset = upload(api, binary(5))
    shown = {"max_members": 3, "max_cost": 4, "seed": 7, "metric": "accuracy", "project": "weekly"}
    shown |= {"include": ["m0"], "exclude": ["m1"], "operating_point": {"alert_rate": 0.2}}
    hidden = {"candidates": ["m0", "m2", "m3"], "baseline": "m2"}
    finish(api, dataset, method="best_single", project="weekly")
    earlier = finish(api, dataset, **QUICK, **shown, **hidden)
    address = f"/#/datasets/{dataset}?from={earlier['id']}"
    visit(address)
    expect(control(page, "Max members")).to_have_value("3")
    button(page, "Start").click()
    job, _ = started(page, api)
    assert job["spec"] == {**earlier["spec"], "incumbent": earlier["id"]}

    page.goto(address)
    page.get_by_role("checkbox", name="baseline").uncheck()
    spec = start(page, api, "forward_selection")[0]["spec"]
    assert (spec["baseline"], spec["candidates"]) == (None, hidden["candidates"])


def test_nothing_leaves_a_phones_screen(page, visit, api, tmp_path):
    long = "a_long_name_" * 8
    columns = wide(2)
    columns[long] = columns.pop("m1")
    page.set_viewport_size(PHONE)
    visit("/")
    give(page, write(tmp_path / f"{long}.csv", columns))
    expect_models(page, "m0", long)
    page.get_by_text("Reading options").click()
    menu(page, "Operating point").select_option("Error costs")
    controls = [control(page, f"{what} {long}") for what in ("Use", "Cost of", "Role of")]
    expect_on_screen(page, *controls, button(page, f"Remove {long}.csv"))
    start(page, api)
    page.get_by_role("link", name="Datasets").click()
    expect_on_screen(page, button(page, f"Delete {long}.csv"))


def test_datasets_are_listed_by_page_and_deleted_after_a_confirmation(page, visit, api, refusals):
    refusals.add("status of 404")
    body = binary(2, rows=20)
    for number in range(20):
        upload(api, {**body, "options": {"name": f"old {number}"}})
    parent = upload(api, {**body, "options": {"name": MARKUP}})
    more = {"predictions": {"new": body["predictions"]["m0"]}, "options": {"name": "grown"}}
    ok(api.post(f"/v1/datasets/{parent}/models", json=more), 201)
    done = finish(api, parent, method="best_single", name="deployed", project="fraud")["id"]
    running = submit(api, parent, **ENDLESS, name="endless")
    visit("/#/datasets")
    rows = page.get_by_role("table", name="Datasets").locator("tbody tr")
    expect(rows).to_have_count(20)
    expect(rows.first).to_contain_text(f"Grown from {MARKUP}")
    expect(rows.nth(1).get_by_role("link")).to_have_text(["endless", "deployed", "New job"])
    page.get_by_role("link", name="Older").click()
    expect(rows.first).to_contain_text("old 1")
    page.go_back()

    delete = button(page, f"Delete {MARKUP}")
    delete.click()
    expect(page.get_by_role("alert")).to_contain_text("'endless' is still")
    ok(api.post(f"/v1/jobs/{running}/cancel"))
    ended(api, running)
    delete.click()
    expect(page.get_by_role("alert")).to_contain_text("The project fraud deploys")
    assert api.delete("/v1/projects/fraud").status_code == 204
    delete.click()
    dialog = page.get_by_role("dialog", name=f"Delete {MARKUP}?")
    expect(dialog).to_contain_text("Its 2 jobs are deleted too")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    ok(api.get(f"/v1/datasets/{parent}"))
    delete.click()
    expect(dialog).to_be_visible()
    finish(api, parent, method="best_single")
    button(page, "Delete").click()
    expect(dialog).to_contain_text("changed since you were asked. Its 3 jobs are deleted too")
    tab_to(page, button(page, "Delete"))
    page.keyboard.press("Enter")
    expect(rows.first).to_contain_text("Grown from a deleted dataset")
    assert api.get(f"/v1/jobs/{done}").status_code == 404
