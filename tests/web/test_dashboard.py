"""The dashboard, used as a person would use it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from qprune.engine.numerals import number, number_pair
from tests.api.calls import (
    DILUTING,
    ENDLESS,
    as_csv,
    binary,
    finish,
    first_snapshot,
    leaking,
    ok,
    one_far_ahead,
    regression,
    submit,
    upload,
)
from tests.engine.searches.auto.test_correction import confused
from tests.servers import wait_until
from tests.web.gestures import button, column, tab_to

OOF = Path(__file__).parents[2] / "examples" / "oof.csv"
MARKUP = '<b>x</b> &amp; <a href="/docs">%{y}</a>'


def chart(page, title):
    """A chart, once it is drawn."""
    found = page.get_by_role("region", name=title).locator(".chart")
    expect(found.locator(".legend")).to_be_visible()
    return found


def traces(drawn):
    return {trace["name"]: trace for trace in drawn.evaluate("node => node.data")}


def saved(page, name):
    """The name and the text of the file that a button saves."""
    with page.expect_download() as download:
        button(page, name).click()
    return download.value.suggested_filename, download.value.path().read_text()


def downloaded(page, name):
    """A recipe, without the note of where it came from."""
    recipe = json.loads(saved(page, name)[1])
    assert recipe["source"]["job_id"] in page.url
    return {**recipe, "source": None}


def result_of(api, job):
    return ok(api.get(f"/v1/jobs/{job['id']}/result"))


def tile(page, label):
    term = page.get_by_role("term").get_by_text(label, exact=True)
    return page.locator(".figures > div", has=term).locator(".value")


def fail_once(page, address):
    """Answer the next request for an address as a proxy in trouble would."""
    page.route(address, lambda route: route.fulfill(status=500, body="Oops"), times=1)


def assert_fits_a_phone(page):
    """Neither the page nor any of its tables scrolls sideways."""
    page.set_viewport_size({"width": 375, "height": 700})
    boxes = page.locator("html, .scroll:has(table)")
    fit = "all => all.every(box => box.scrollWidth <= box.clientWidth)"
    wait_until(
        lambda: boxes.evaluate_all(fit), "the charts to be redrawn at that width", timeout=10
    )


@pytest.fixture
def blank_charts(page):
    """Loading Plotly takes most of a test's time, so the tests that read no chart go without it."""
    script = "window.Plotly = { react() {}, purge() {} };"
    page.route(
        "**/plotly.min.js", lambda route: route.fulfill(content_type="text/javascript", body=script)
    )


@pytest.fixture(scope="module")
def dataset(api):
    return upload(api, binary())


@pytest.fixture
def endless(api, dataset):
    job = submit(api, dataset, **ENDLESS, name=f"endless {MARKUP}")
    yield job
    api.delete(f"/v1/jobs/{job}")


def test_a_finished_job_shows_the_apis_answer_and_its_recipes(page, visit, api):
    dataset = ok(
        api.post("/v1/datasets", files={"predictions": ("oof.csv", OOF.read_bytes())}), 201
    )
    job = finish(api, dataset["id"], max_members=3, exclude=["boosting"])
    visit(f"/#/jobs/{job['id']}")
    sizes = traces(chart(page, "Score against size"))
    result = ok(api.get(f"/v1/jobs/{job['id']}/result"))
    expect(page.locator(".verdict")).to_have_text(result["conclusion"])
    assert sizes["Found"]["y"] == [point["score"] for point in result["front"]]
    assert sizes["Best single"]["y"] == [result["baselines"]["best_single"]["score"]]
    assert sizes["All models"]["x"] == [17]
    for table, selected in (("Members", True), ("Left out", False)):
        names = {model["model"] for model in result["models"] if model["selected"] == selected}
        assert set(column(page, table, 1).all_text_contents()) == names
    assert downloaded(page, "Download recipe") == result["best"]["ensemble"]
    assert downloaded(page, "Download size-2") == result["front"][1]["ensemble"]


def test_a_running_job_is_followed_through_an_outage_and_cancelled_by_keyboard(
    page, visit, api, refusals, dataset
):
    refusals.add("ERR_INTERNET_DISCONNECTED")
    visit("/#/jobs")
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    job = submit(api, dataset, **ENDLESS, name="followed")
    tab_to(page, page.get_by_role("link", name="followed"))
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


@pytest.mark.usefixtures("blank_charts")
def test_a_jobs_warnings_stand_above_its_verdict_as_text(page, visit, api):
    name = f"{MARKUP} it's `include`"
    job = finish(api, upload(api, leaking(name)), method="all_models", project="warned")
    ok(api.post("/v1/projects/warned/promote", json={"job_id": job["id"]}))
    visit(f"/#/jobs/{job['id']}")
    expect(page.locator(".verdict")).to_be_visible()
    *above, _verdict, _decision = page.locator(".notice:visible").all_text_contents()
    above = [text.removeprefix("blocking ") for text in above]
    assert len(above) == len(job["warnings"])
    assert MARKUP in above[0]
    assert "worse than the best single model" in above[-1]
    assert "Best single model" in above[-1]
    assert "pick=" not in above[-1]
    assert f"gives that model, {name}." in above[-1]

    page.get_by_role("link", name="Projects").click()
    page.get_by_role("link", name=f"{len(above)} warnings").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("warned")
    expect(page.locator(".notice.warning")).to_contain_text(above)


@pytest.mark.parametrize(
    ("baseline", "field", "tone"), [(None, "baseline_score", "unclear"), ("m0", "score", "better")]
)
@pytest.mark.usefixtures("blank_charts")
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


@pytest.mark.usefixtures("blank_charts")
def test_a_job_is_deleted_only_after_a_confirmation(page, visit, api, dataset):
    job = finish(api, dataset, method="best_single", name=f"unwanted {MARKUP}")
    visit(f"/#/jobs/{job['id']}")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"unwanted {MARKUP}")
    page.keyboard.press("Escape")
    expect(button(page, "Delete")).to_be_focused()
    assert api.get(f"/v1/jobs/{job['id']}").status_code == 200

    page.keyboard.press("Enter")
    tab_to(page, button(page, "Delete job"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    assert api.get(f"/v1/jobs/{job['id']}").status_code == 404


@pytest.mark.usefixtures("blank_charts")
def test_a_jobs_page_outlasts_a_failed_poll_and_notices_a_deletion(
    page, visit, api, refusals, endless
):
    refusals.update(["status of 500", "status of 404"])
    visit(f"/#/jobs/{endless}")
    expect(page.get_by_role("status")).to_have_text("running")
    fail_once(page, f"**/v1/jobs/{endless}")
    expect(page.get_by_role("alert")).to_contain_text("Trying again")
    api.delete(f"/v1/jobs/{endless}")
    expect(page.get_by_role("status")).to_have_text("deleted")
    expect(page.get_by_role("alert")).to_contain_text("may have been deleted")
    expect(page.locator("main")).not_to_contain_text("/v1/")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)


def test_the_list_outlasts_a_failed_poll_and_notices_a_deletion(
    page, visit, api, refusals, endless
):
    refusals.add("status of 500")
    visit("/#/jobs")
    row = page.get_by_role("row").filter(has_text=f"endless {MARKUP}")
    expect(row).to_be_visible()
    fail_once(page, "**/v1/jobs?*")
    expect(page.get_by_role("alert")).to_be_visible()
    api.delete(f"/v1/jobs/{endless}")
    expect(row).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.usefixtures("blank_charts")
def test_jobs_of_one_name_are_found_and_told_apart(page, visit, api, dataset):
    small = finish(api, dataset, name="Twin.csv", max_members=2, include=["m5"], exclude=["m0"])
    other = finish(api, upload(api, regression()), name="Twin.csv", project="twins")
    visit("/#/jobs")
    page.get_by_label("Search").fill("twin")
    jobs = column(page, "Jobs", 1)
    expect(jobs).to_have_text([re.compile(job["id"][-6:]) for job in (other, small)])
    limits = ["Max members 2", "Always m5", "Never m0"]
    expect(column(page, "Jobs", 4).get_by_role("listitem")).to_have_text(limits)
    assert_fits_a_phone(page)
    page.get_by_label("Project", exact=True).fill("twins")
    expect(jobs).to_have_text([re.compile(other["id"][-6:])])
    page.get_by_label("Search").fill(small["id"][-6:])
    expect(page.get_by_text("No job matches.")).to_be_visible()
    page.get_by_label("Project", exact=True).fill("")
    jobs.get_by_role("link").click()

    expect(page.locator(".verdict")).to_be_visible()
    expect(page.get_by_role("list", name="Limits").get_by_role("listitem")).to_contain_text(limits)
    again = page.get_by_role("link", name="New job on this data")
    expect(again).to_have_attribute("href", f"#/datasets/{dataset}?from={small['id']}")
    page.get_by_role("link", name="Jobs on this data").click()
    expect(jobs.first).to_contain_text(small["id"][-6:])


@pytest.mark.usefixtures("blank_charts")
def test_reasons_name_the_limits_as_the_page_does(page, visit, api, dataset):
    job = finish(api, dataset, max_members=2, include=["m5"], exclude=["m0"])
    visit(f"/#/jobs/{job['id']}")
    expect(page.get_by_role("table", name="Members")).to_contain_text("Always")
    for words in ("Never", "Max members"):
        expect(page.get_by_role("table", name="Left out")).to_contain_text(words)
    expect(page.locator("main")).not_to_contain_text(re.compile(r"\b(in|ex)clude\b|max_members"))


def test_back_returns_to_the_same_page_of_the_same_search(page, visit, api, dataset):
    names = [f"paged {index}" for index in range(3)]
    for name in names:
        api.post(f"/v1/jobs/{submit(api, dataset, **ENDLESS, name=name)}/cancel?wait=60")
    # Pages of two jobs, so that three jobs are enough.
    page.route(
        "**/v1/jobs?*",
        lambda route: route.continue_(url=route.request.url.replace("limit=50", "limit=2")),
    )
    visit("/#/jobs")
    page.get_by_label("Status").select_option("cancelled")
    page.get_by_label("Search").fill("paged")
    links = column(page, "Jobs", 1).get_by_role("link")
    expect(links).to_have_text(names[:0:-1])
    button(page, "Older").click()
    expect(links).to_have_text(names[:1])
    page.get_by_role("link", name="Projects").click()
    expect(page.get_by_role("heading", name="Projects")).to_be_visible()
    page.go_back()
    expect(links).to_have_text(names[:1])
    expect(page.get_by_label("Search")).to_have_value("paged")
    expect(page.get_by_label("Status")).to_have_value("cancelled")
    button(page, "Newer").click()
    expect(links).to_have_text(names[:0:-1])


def test_the_fronts_by_size_and_by_cost_are_apart_and_mark_the_answer(page, visit, api):
    costs = {f"m{i}": cost for i, cost in enumerate([9, 1, 30, 2, 0.5, 14])}
    job = finish(api, upload(api, {**binary(), "options": {"costs": costs}}), max_members=3)
    assert any(point["id"].startswith("cost-") for point in result_of(api, job)["front"])
    visit(f"/#/jobs/{job['id']}")
    expect(column(page, "The best of each size", 1)).to_have_text(["1", "2", "3"])
    chosen = traces(chart(page, "Score against cost"))["Chosen"]
    assert chosen["x"] == [job["best"]["ensemble"]["cost"]]
    unchosen = "tbody tr:not(:has(.chosen)) td:nth-child({})"
    by_cost = page.get_by_role("table", name="The best at each cost")
    spent, losses = (
        [float(text) for text in by_cost.locator(unchosen.format(n)).all_text_contents()]
        for n in (1, 3)
    )
    assert spent[0] == 0.5
    assert (spent, losses) == (sorted(spent), sorted(losses, reverse=True))
    members = ", ".join(member["model"] for member in job["best"]["ensemble"]["members"])
    for title in ("The best of each size", "The best at each cost"):
        row = column(page, title, 4).filter(has_text="chosen")
        expect(row).to_have_text([re.compile(rf"^chosen size-\d {members}$")])
    named = set(page.locator("td.prose b").all_text_contents())
    offered = page.get_by_label("Ensemble").locator("option").all_text_contents()
    assert named == {text.split(":")[0] for text in offered if ":" in text}
    assert_fits_a_phone(page)


@pytest.mark.usefixtures("blank_charts")
def test_the_verdict_and_the_tiles_write_large_numbers_alike(page, visit, api):
    body = regression()
    body["labels"] = [1e5 * label for label in body["labels"]]
    body["predictions"] = {m: [1e5 * v for v in own] for m, own in body["predictions"].items()}
    visit(f"/#/jobs/{finish(api, upload(api, body))['id']}")
    expect(tile(page, "Held-out rmse")).to_have_text(re.compile(r"^\d\d,\d{3}$"))
    own, single = (tile(page, t).inner_text() for t in ("Held-out rmse", "Best single, held out"))
    expect(page.locator(".verdict")).to_contain_text(f"{own} against {single}")


def test_the_page_and_the_server_round_every_number_alike(page):
    rng = np.random.default_rng(0)
    edges = [0, -0.0, 29 / 32, 0.12345, 0.0755, 9999.5, 12344.5, 0.99995, 1e-4, 9.99999e-5, 1e15]
    values = (
        edges + (rng.integers(-99999, 99999, 500) * 10.0 ** rng.integers(-12, 14, 500)).tolist()
    )
    page.goto("/#/none")
    written = page.evaluate(
        """async (values) => {
            const { amount, pair } = await import("/assets/format.js");
            return values.map((v) => [amount(v), amount(v, 3), pair(v, v * 1.00001).join(" to ")]);
        }""",
        values,
    )
    assert written == [[number(v), number(v, 3), number_pair(v, v * 1.00001, "to")] for v in values]


@pytest.mark.usefixtures("blank_charts")
def test_each_export_is_the_apis_file_under_a_name_of_its_own(page, visit, api, dataset):
    job = finish(api, dataset, name="../week 1.csv.gz")
    stem = f"job_week_1_{job['id'][-6:]}"
    visit(f"/#/jobs/{job['id']}")
    assert saved(page, "Download recipe")[0] == f"{stem}_best.json"
    page.get_by_label("Ensemble").select_option("size-2")
    for format, ending, extra in (
        ("json", "json", {}),
        ("python", "py", {}),
        ("sql", "sql", {"id_column": "row"}),
    ):
        page.get_by_label("Format").select_option(format)
        if extra:
            page.get_by_label("Id column").fill("row")
        query = {"format": format, "pick": "size-2", **extra}
        text = api.get(f"/v1/jobs/{job['id']}/export", params=query).text
        assert saved(page, "Export") == (f"{stem}_size_2.{ending}", text)


@pytest.mark.usefixtures("blank_charts")
def test_a_project_shows_its_current_ensemble_and_its_decisions(page, visit, api, refusals):
    refusals.add("status of 404")
    body = binary(models=3)
    body["predictions"][MARKUP] = body["predictions"].pop("m0")
    dataset = upload(api, body)
    for limits in {}, {}, {"exclude": [MARKUP]}:
        job = finish(api, dataset, project="churn.v2", **limits)
    visit("/#/projects")
    page.get_by_role("link", name="churn.v2").click()
    expect(column(page, "History", 2)).to_have_text(["switch", "keep", "switch"])
    expect(column(page, "History", 3).first).to_have_text(f"Removed {MARKUP}")
    assert sorted(column(page, "Members", 1).all_text_contents()) == ["m1", "m2"]
    name, recipe = saved(page, "Download recipe")
    assert name == f"churn_v2_{job['id'][-6:]}_best.json"
    assert json.loads(recipe)["members"] == job["best"]["ensemble"]["members"]
    assert_fits_a_phone(page)

    column(page, "History", 1).get_by_role("link").first.click()
    decision = page.get_by_role("region", name="Decision")
    expect(decision).to_contain_text("switch")
    expect(decision).to_contain_text(f"Removed {MARKUP}")
    page.goto("/#/projects/none")
    expect(page.get_by_role("alert")).to_contain_text("There is no project none")


@pytest.mark.parametrize(("least", "support"), [(0.5, "supported"), (0.99999, "not supported")])
@pytest.mark.usefixtures("blank_charts")
def test_an_operating_point_shows_its_held_out_figures(page, visit, api, dataset, least, support):
    job = finish(api, dataset, operating_point={"min_recall": least})
    achieved = result_of(api, job)["estimate"]["operating_point"]
    visit(f"/#/jobs/{job['id']}")
    point = page.get_by_role("region", name="Operating point")
    expect(point).to_contain_text(f"recall of at least {least:g}")
    expect(point.locator(".badge")).to_have_text(f"{support} by held-out rows")
    for label in ("Precision", "Recall", "Alert rate"):
        expect(tile(page, label)).to_have_text(number(achieved[label.lower().replace(" ", "_")], 3))


@pytest.mark.parametrize("address", ["/#/jobs/{id}", "/#/projects/shops"])
def test_a_quantile_job_shows_its_coverage_and_its_series(page, visit, api, address):
    body = regression(models=3, rows=240)
    columns = {"label": body["labels"], "shop": [f"<i>{row % 8}</i>" for row in range(240)]}
    for model, values in body["predictions"].items():
        for level in (0.1, 0.5, 0.9):
            columns[f"{model}_{level}"] = [value + level - 0.5 for value in values]
    options = {"options": json.dumps({"task": "quantile", "group_column": "shop"})}
    sent = api.post("/v1/datasets", files={"predictions": ("q.csv", as_csv(columns))}, data=options)
    job = finish(api, ok(sent, 201)["id"], project="shops")
    estimate = result_of(api, job)["estimate"]
    shares = [level["share"] for level in estimate["coverage"]]
    visit(address.format(**job))
    assert traces(chart(page, "Coverage"))["Held-out rows"]["y"] == shares
    expect(column(page, "Coverage", 2)).to_have_text([f"{number(100 * s, 3)}%" for s in shares])
    expect(tile(page, "Better on")).to_have_text(str(estimate["series"]["better"]))
    expect(tile(page, "Worst series")).to_have_text(estimate["series"]["worst"]["name"])
    assert_fits_a_phone(page)


def test_a_cascade_shows_how_rows_flow_beside_the_fixed_subsets(page, visit, api):
    body = binary(models=3, rows=1000)
    body["predictions"] = {name + MARKUP: values for name, values in body["predictions"].items()}
    job = finish(api, upload(api, body), method="cascade", metric="accuracy", max_cost=1.6)
    recipe, paths = job["best"]["ensemble"], result_of(api, job)["paths"]
    assert len(paths) > 1
    visit(f"/#/jobs/{job['id']}")
    for title in ("Score against cost", "On held-out rows"):
        assert {"Cascades", "Fixed subsets", "Chosen"} <= set(traces(chart(page, title)))
    expect(column(page, "Cascades", 4).filter(has_text="chosen")).to_have_count(1)
    expect(column(page, "Fixed subsets", 4).first).to_contain_text("fixed-1")
    rules = [rule["run"] for stage in recipe["stages"] for rule in stage["rules"]]
    expect(column(page, "Rules", 3)).to_have_text([f"run {m}" if m else "stop" for m in rules])
    expect(tile(page, "Mean cost")).to_have_text(number(recipe["cost"]))

    expect(column(page, "Paths", 1)).to_have_text([" → ".join(path["models"]) for path in paths])
    flow = page.get_by_role("region", name="How rows flow").locator(".chart")
    first = paths[0]["models"][0]
    expect(flow.locator(".node-label").first).to_have_text(f"{first}100%")
    expect(column(page, "Members", 4)).to_have_text(["1"] * len(recipe["members"]))
    # Every row costs 1 for each link that it takes.
    assert sum(flow.evaluate("node => node.data[0].link.value")) == pytest.approx(recipe["cost"])
    flow.locator(".node-rect").first.hover(force=True)
    expect(flow.locator(".hovertext")).to_have_text(f"{first}: 100% of the rows")
    assert_fits_a_phone(page)

    expect(page.get_by_role("option", name="SQL")).to_be_disabled()
    page.get_by_label("Ensemble").select_option("fixed-1")
    page.get_by_label("Format").select_option("sql")
    assert "SELECT" in saved(page, "Export")[1]
    page.get_by_label("Ensemble").select_option("best")
    expect(button(page, "Export")).to_be_disabled()
    expect(page.get_by_role("region", name="Export")).to_contain_text("no SQL export")


def test_a_cascades_chart_keeps_the_best_fixed_subset_however_cheap(page):
    def point(cost, score, **recipe):
        figures = {"cost": cost, "held_out_cost": cost, "score": score, "held_out_score": score}
        return {**figures, "size": 1, "ensemble": {"members": [], "cost": cost, **recipe}}

    best = point(10, 0.95, stages=[])
    result = {"best": best, "front": [best, point(1, 0.5), point(2, 0.94), point(8, 0.9)]}
    page.goto("/#/none")
    drawn = page.evaluate(
        """async (result) => {
            const { heldOutTradeOff } = await import("/assets/charts.js");
            return heldOutTradeOff(result, { name: "accuracy", higher_is_better: true }).traces;
        }""",
        result,
    )
    assert [trace["x"] for trace in drawn if trace["name"] == "Fixed subsets"] == [[2, 8]]


@pytest.mark.usefixtures("blank_charts")
def test_a_held_job_says_so_and_marks_its_blocking_findings(page, visit, api):
    job = finish(api, upload(api, leaking()), method="all_models", project="leaky")
    visit("/#/jobs?project=leaky")
    expect(column(page, "Jobs", 2)).to_contain_text([re.compile(r"held.*\d blocking")])
    column(page, "Jobs", 1).get_by_role("link").click()
    expect(page.get_by_role("region", name="Held")).to_contain_text("leaky does not deploy")
    expect(page.locator(".notice.warning")).to_have_count(len(job["findings"]))
    marked = page.locator(".notice", has=page.get_by_text("blocking", exact=True))
    expect(marked).to_have_count(len(job["held"]["findings"]))
    expect(marked.first).to_contain_text("leak")


@pytest.mark.usefixtures("blank_charts")
def test_a_cancelled_project_job_shows_no_switch(page, visit, api, dataset):
    finish(api, dataset, method="best_single", project="halted")
    job = submit(api, dataset, **ENDLESS, project="halted")
    first_snapshot(api, job)
    visit(f"/#/jobs/{job}")
    button(page, "Cancel").click()
    expect(page.locator(".verdict")).to_contain_text("stopped early")
    expect(page.get_by_role("region", name="Held")).to_contain_text("The job was cancelled.")
    expect(page.get_by_role("region", name="Decision")).to_have_count(0)


@pytest.mark.usefixtures("blank_charts")
def test_gaps_and_stand_ins_are_shown(page, visit, api):
    body = binary(models=4, rows=400)
    for at, values in enumerate(body["predictions"].values()):
        values[40 * at : 40 * at + 40] = [None] * 40
    job = finish(api, upload(api, {**body, "options": {"missing": "keep"}}), max_members=2)
    visit(f"/#/jobs/{job['id']}")
    expect(page.locator(".verdict")).to_be_visible()
    stand_ins = [own["model"] for own in job["best"]["ensemble"]["stand_ins"]]
    expect(column(page, "Stand-ins", 1)).to_have_text(stand_ins)
    for table, place in (("Members", 4), ("Stand-ins", 3), ("Left out", 3)):
        expect(column(page, table, place).first).to_have_text("90%")
    names, scores = (column(page, "Members", n).all_text_contents() for n in (1, 5))
    if_down = {m["model"]: m["score_if_down"] for m in result_of(api, job)["models"]}
    assert list(map(float, scores)) == pytest.approx([if_down[name] for name in names], rel=1e-3)
    assert_fits_a_phone(page)


@pytest.mark.usefixtures("blank_charts")
def test_corrected_classes_are_shown(page, visit, api):
    library = confused()
    body = {
        "predictions": dict(zip(library.models, library.predictions.tolist(), strict=True)),
        "labels": [library.classes[label] for label in library.labels],
    }
    job = finish(api, upload(api, body), estimate=False)
    changes = result_of(api, job)["corrections"]
    assert changes
    visit(f"/#/jobs/{job['id']}")
    for place, field in ((1, "before"), (2, "after")):
        expect(column(page, "Corrected classes", place)).to_have_text([c[field] for c in changes])


@pytest.mark.usefixtures("blank_charts")
def test_a_job_says_why_it_has_no_held_out_figures(page, visit, api, dataset):
    job = finish(api, dataset, method="all_models", operating_point={"min_recall": 0.5})
    visit(f"/#/jobs/{job['id']}")
    point = page.get_by_role("region", name="Operating point")
    expect(point).to_contain_text("did not ask for an estimate")
    body = regression(models=2, rows=30)
    models = body["predictions"].items()
    body["predictions"] = {name: [[v - 1, v + 1] for v in values] for name, values in models}
    few = upload(api, {**body, "options": {"task": "quantile", "quantiles": [0.1, 0.9]}})
    visit(f"/#/jobs/{finish(api, few)['id']}")
    expect(page.get_by_role("region", name="Coverage")).to_contain_text("The verdict says why")
    expect(page.locator(".verdict")).to_contain_text("There is no estimate")


def test_datasets_are_told_apart_follow_their_jobs_and_report_a_404(page, visit, api, refusals):
    refusals.add("status of 404")
    twins = [upload(api, {**binary(), "options": {"name": "twin"}}) for _ in range(2)]
    job = submit(api, twins[1], **ENDLESS)
    first_snapshot(api, job)
    visit("/#/datasets")
    rows = page.get_by_role("row").filter(has=button(page, "Delete twin"))
    expect(rows).to_contain_text([twin[-6:] for twin in reversed(twins)])
    expect(rows.first.locator(".badge")).to_have_text("running")
    api.post(f"/v1/jobs/{job}/cancel")
    expect(rows.first.locator(".badge")).to_have_text("cancelled")

    page.route(f"**/v1/datasets/{twins[0]}", lambda route: route.fulfill(status=404), times=1)
    button(rows.last, "Delete twin").click()
    expect(page.get_by_role("dialog")).to_contain_text(twins[0][-6:])
    button(page, "Delete").click()
    expect(page.get_by_role("heading", name="Datasets")).to_be_focused()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted")
    expect(page.get_by_role("status")).not_to_contain_text("Deleted")
    expect(rows).to_have_count(2)


@pytest.mark.usefixtures("blank_charts")
def test_an_unnamed_job_is_found_by_its_title_and_deleting_it_keeps_the_search(
    page, visit, api, dataset
):
    job, _other = (finish(api, dataset, method="best_single") for _ in range(2))
    title = f"Job {job['id'][-6:]}"
    visit("/#/jobs")
    page.get_by_label("Search").fill(title)
    expect(column(page, "Jobs", 1)).to_have_text([title])
    page.get_by_role("link", name=title).click()
    button(page, "Delete").click()
    button(page, "Delete job").click()
    expect(page.get_by_role("searchbox", name="Search")).to_have_value(title)
    expect(page.get_by_text("No job matches.")).to_be_visible()


@pytest.mark.usefixtures("blank_charts")
def test_a_focused_control_is_not_under_a_tables_header(page, visit, api, dataset):
    visit(f"/#/jobs/{finish(api, dataset, estimate=False)['id']}")
    table = page.get_by_role("table", name="The best of each size")
    covered = button(page, "Download size-2")
    button(page, "Download size-3").focus()
    covered.evaluate(
        """node => {
            const box = node.closest(".scroll");
            box.style.maxHeight = "6rem";
            box.scrollTop += node.getBoundingClientRect().top - box.getBoundingClientRect().top - 4;
        }"""
    )
    page.keyboard.press("Shift+Tab")
    expect(covered).to_be_focused()
    header = table.locator("th").first.bounding_box()
    assert covered.bounding_box()["y"] >= header["y"] + header["height"]
