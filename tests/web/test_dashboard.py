"""The dashboard, used as a person would use it."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.api.calls import (
    DILUTING,
    ENDLESS,
    binary,
    finish,
    leaking,
    ok,
    one_far_ahead,
    regression,
    submit,
    upload,
)

OOF = Path(__file__).parents[2] / "examples" / "oof.csv"
MARKUP = '<b>x</b> &amp; <a href="/docs">%{y}</a>'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def column(page, table, number):
    return page.get_by_role("table", name=table).locator(f"td:nth-child({number})")


def chart(page, title):
    """A chart, once it is drawn."""
    found = page.get_by_role("region", name=title).locator(".chart")
    expect(found.locator(".legend")).to_be_visible()
    return found


def traces(drawn):
    return {trace["name"]: trace for trace in drawn.evaluate("node => node.data")}


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return json.loads(download.value.path().read_text())


def drop(page, target, path):
    box = target.bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": box["x"] + 40, "y": box["y"] + 40, "data": data}
        browser.send("Input.dispatchDragEvent", event)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_a_dropped_file_leads_to_the_apis_answer_and_its_recipes(page, visit, api):
    visit("/")
    drop(page, page.get_by_label("Predictions", exact=True), OOF)
    expect(page.get_by_text("Column 'label' was read as the labels.")).to_be_visible()
    expect(column(page, "Models", 1)).to_have_count(18)
    assert page.evaluate("typeof Plotly") == "undefined"
    page.get_by_label("Use boosting").select_option("Never")
    page.get_by_label("Max members").fill("3")
    button(page, "Start").click()

    sizes = traces(chart(page, "Score against size"))
    address = f"/v1/jobs/{page.url.rpartition('/')[2]}"
    spec, result = ok(api.get(address))["spec"], ok(api.get(f"{address}/result"))
    assert (spec["max_members"], spec["exclude"], spec["name"]) == (3, ["boosting"], "oof.csv")
    expect(page.locator(".verdict")).to_have_text(result["conclusion"])
    assert sizes["Found"]["y"] == [point["score"] for point in result["front"]]
    assert sizes["Best single"]["y"] == [result["baselines"]["best_single"]["score"]]
    assert sizes["All models"]["x"] == [17]
    for table, selected in (("Members", True), ("Left out", False)):
        names = {model["model"] for model in result["models"] if model["selected"] == selected}
        assert set(column(page, table, 1).all_text_contents()) == names
    assert "Excluded by exclude." in column(page, "Left out", 3).all_text_contents()
    assert downloaded(page, "Download recipe") == result["best"]["ensemble"]
    assert downloaded(page, "Download size-2") == result["front"][1]["ensemble"]


def test_mistakes_are_explained_and_mended_in_place(page, visit, api, refusals, tmp_path):
    refusals.add("status of 422")
    body = regression(models=2)
    columns = {**body["predictions"], "labels": body["labels"]}
    for name, values in columns.items():
        header = "label" if name == "labels" else name
        (tmp_path / f"{name}.csv").write_text("\n".join(map(str, [header, *values])))
    visit("/")
    predictions = page.get_by_label("Predictions", exact=True)
    predictions.set_input_files([tmp_path / "m0.csv", tmp_path / "m1.csv"])
    expect(page.get_by_role("alert")).to_contain_text("label")
    page.get_by_label("Labels", exact=True).set_input_files(tmp_path / "labels.csv")
    page.get_by_label("Max cost").fill("1")
    first = ok(api.get("/v1/datasets"))["items"][0]
    assert first["options"]["task"] == "regression"

    options = page.get_by_label("Other options")
    options.fill("{costs")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        options.blur()
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    assert api.get(f"/v1/datasets/{first['id']}").status_code == 404
    options.fill('{"costs": {"m0": 5, "m1": 7}}')
    options.blur()
    expect(column(page, "Models", 3)).to_have_text(["5", "7"])
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("max_cost")
    page.get_by_label("Max cost").fill("6")
    button(page, "Start").click()
    assert traces(chart(page, "Score against cost"))["Chosen"]["x"] == [5]


def test_a_running_job_is_followed_through_an_outage_and_cancelled_by_keyboard(
    page, visit, api, refusals
):
    refusals.add("ERR_INTERNET_DISCONNECTED")
    dataset = upload(api, binary())
    visit("/#/jobs")
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    job = submit(api, dataset, **ENDLESS, name="endless")
    tab_to(page, page.get_by_role("link", name="endless"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("running")
    curve = chart(page, "Anytime curve")
    seen = traces(curve)["Best so far"]["x"][-1]
    while traces(curve)["Best so far"]["x"][-1] == seen:
        page.wait_for_event("response")

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)

    tab_to(page, button(page, "Cancel"))
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("stopped early")
    expect(page.get_by_role("status")).to_have_text("cancelled")
    best = ok(api.get(f"/v1/jobs/{job}/best"))
    assert downloaded(page, "Download recipe") == best["ensemble"]


def test_names_stay_text_on_a_narrow_dark_page_and_in_its_charts(page, visit, api):
    body = binary(models=3)
    body["predictions"] = {MARKUP + name: values for name, values in body["predictions"].items()}
    job = finish(api, upload(api, body), name=MARKUP + "w" * 200)
    page.set_viewport_size({"width": 340, "height": 700})
    visit(f"/#/jobs/{job['id']}")
    sizes = chart(page, "Score against size")
    page.emulate_media(color_scheme="dark")
    expect(sizes.locator(".main-svg").first).to_have_css("background-color", "rgb(25, 32, 30)")

    sizes.locator(".scatterlayer .point").first.hover(force=True)
    expect(sizes.locator(".hovertext")).to_contain_text(MARKUP)
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    expect(column(page, "Members", 1).first).to_contain_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.get_by_role("link", name="New job on this data").click()
    expect(column(page, "Models", 1)).to_have_text(list(body["predictions"]))
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_jobs_warnings_stand_above_its_verdict_as_text(page, visit, api):
    job = finish(api, upload(api, leaking(MARKUP)), method="all_models")
    visit(f"/#/jobs/{job['id']}")
    expect(page.locator(".verdict")).to_be_visible()
    *above, _ = page.locator(".notice:visible").all_text_contents()
    assert above == [warning.replace("`", "") for warning in job["warnings"]]
    assert MARKUP in above[0]
    assert "worse than the best single model" in above[-1]


@pytest.mark.parametrize(
    ("baseline", "field", "tone"), [(None, "baseline_score", "unclear"), ("m0", "score", "better")]
)
def test_after_a_fallback_the_held_out_score_is_the_single_models(
    page, visit, api, baseline, field, tone
):
    job = finish(api, upload(api, one_far_ahead()), **DILUTING, baseline=baseline)
    estimate = ok(api.get(f"/v1/jobs/{job['id']}/result"))["estimate"]
    visit(f"/#/jobs/{job['id']}")
    expect(page.locator(".verdict")).to_contain_text("The best single model, m1, is the answer")
    expect(page.locator(".verdict")).to_have_class(f"notice verdict {tone}")
    held_out = page.locator(".figures > div", has_text="Held-out")
    expect(held_out).to_contain_text("the best single model, which is the answer")
    shown = float(held_out.locator(".value").inner_text())
    assert shown == pytest.approx(estimate[field], rel=1e-3)


def test_a_wrong_key_is_asked_for_again_and_a_right_one_is_kept(page, api, refusals):
    refusals.add("status of 404")
    page.goto("/#/jobs/job_none")
    field = page.get_by_label("API key", exact=True)
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    field.fill(api.headers["Authorization"].removeprefix("Bearer "))
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("job_none")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("job_none")
    button(page, "Forget key").click()
    expect(field).to_be_visible()


def test_the_policy_allows_nothing_inline_or_foreign(api):
    policy = api.get("/").headers["Content-Security-Policy"]
    sources = {source for rule in policy.split("; ") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert all(re.fullmatch(r"'(self|none|sha256-\S+)'", source) for source in sources)


def test_a_cascade_shows_its_rules_shares_and_mean_cost(page, visit, api):
    job = finish(api, upload(api, binary(rows=1000)), method="cascade", max_cost=2)
    recipe = job["best"]["ensemble"]
    visit(f"/#/jobs/{job['id']}")
    assert "Cascades" in traces(chart(page, "Score against cost"))
    rules = [rule["run"] for stage in recipe["stages"] for rule in stage["rules"]]
    expect(column(page, "Rules", 3)).to_have_text([f"run {m}" if m else "stop" for m in rules])
    expect(column(page, "Members", 2).first).to_have_text("100.0%")
    expect(page.locator(".figures")).to_contain_text("Mean cost")
