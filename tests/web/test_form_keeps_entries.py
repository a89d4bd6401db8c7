"""The form that starts a job sends what was entered, or says why it cannot."""

from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.servers import wait_until
from tests.web.gestures import button, column, drop
from tests.web.test_starting_a_job import (
    control,
    expect_models,
    give,
    menu,
    names,
    start,
    stored,
    wide,
    write,
)


@pytest.fixture
def form(page, visit, tmp_path):
    """The form with a file of three models in it."""
    visit("/")
    give(page, write(tmp_path / "oof.csv", wide()))
    expect_models(page, "m0", "m1", "m2")


def costs(dataset):
    return {model["name"]: model["cost"] for model in dataset["models"]}


def choose(page, picker, files):
    with page.expect_file_chooser() as chooser:
        picker.click()
    chooser.value.set_files(files)


def test_numbers_are_stored_as_typed_and_a_missing_cost_is_told(page, form, api):
    control(page, "Max cost").press_sequentially("20,5")
    control(page, "Cost of m0").fill("12")
    control(page, "Cost of m0").hover()
    page.mouse.wheel(0, 100)
    control(page, "Cost of m1").press_sequentially("0,5")
    expect(page.get_by_text("with no cost")).to_contain_text("limit: m2.")
    control(page, "Cost of m2").fill("1,200")
    expect(page.get_by_text("with no cost")).to_have_count(0)
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("The cost of 'm2' cannot be used")
    control(page, "Cost of m2").fill("1200")
    job, dataset = start(page, api)
    assert (costs(dataset), job["spec"]["max_cost"]) == ({"m0": 12, "m1": 0.5, "m2": 1200}, 20.5)


def test_only_the_role_that_one_ends_on_counts(page, visit, api, tmp_path):
    visit("/")
    give(page, write(tmp_path / "oof.csv", wide(w=[1, 2] * 30)))
    menu(page, "Role of w").select_option("Weight")
    expect_models(page, "m0", "m1", "m2")
    menu(page, "Metric").select_option("accuracy")
    menu(page, "Operating point").select_option("Error costs")
    control(page, "Cost of predicting no when it is yes").fill("5")
    page.get_by_text("Reading options").click()
    control(page, "Other options, as JSON").fill('{"ignore_columns": ["label"]}')
    menu(page, "Role of m2").select_option("Label")
    expect(page.get_by_text("The metric accuracy does not fit")).to_be_visible()
    control(page, "Other options, as JSON").fill("")
    for _ in range(7):
        menu(page, "Role of m2").press("ArrowDown")
        expect(page.locator(".card.reading")).to_have_attribute("aria-busy", "false")
    expect_models(page, "m0", "m1")
    job, dataset = start(page, api)
    assert (dataset["options"]["weight_column"], job["spec"]["metric"]) == ("w", "accuracy")
    assert job["spec"]["operating_point"] == {"error_costs": {"yes": {"no": 5}}}


@pytest.mark.parametrize("how", ["drop", "choose"])
def test_a_mended_file_takes_its_place_in_its_folder(page, visit, api, tmp_path, how):
    columns, run = wide(), tmp_path / "run"
    for name in ("m0", "m1"):
        write(run / f"{name}.csv", {"prediction": columns[name]})
    write(run / "labels.csv", {"label": columns["label"]})
    visit("/")
    if how == "drop":
        give(page, run)
    else:
        choose(page, button(page, "Choose a folder"), run)
    control(page, "Cost of m1").fill("9")
    score = column(page, "Models", 2).last
    before = score.text_content()
    give(page, write(run / "m1.csv", {"prediction": columns["m2"]}), how)
    expect(score).not_to_have_text(before)
    expect(page.get_by_text("run/m1.csv replaced")).to_be_visible()
    assert costs(start(page, api)[1]) == {"m0": 1, "m1": 9}


def test_a_renamed_replacement_keeps_the_cost_and_use(page, visit, api, tmp_path):
    files = {name: write(tmp_path / f"{name}.csv", {name: own}) for name, own in wide().items()}
    visit("/")
    control(page, "Labels").set_input_files(files["label"])
    give(page, [files["m0"], files["m1"]], "choose")
    expect_models(page, "m0", "m1")
    control(page, "Cost of m1").fill("9")
    menu(page, "Use m1").select_option("Never")
    choose(page, button(page, "Replace m1.csv"), files["m2"])
    expect(page.get_by_text("entered for m1 now apply to m2")).to_be_visible()
    job, dataset = start(page, api)
    assert (costs(dataset), job["spec"]["exclude"]) == ({"m0": 1, "m2": 9}, ["m2"])


def test_one_of_several_files_with_one_name_is_replaced_alone(page, visit, api, tmp_path):
    columns = wide(4)
    labels = columns.pop("label")
    files = [write(tmp_path / m / "oof.csv", {m: own, "y": labels}) for m, own in columns.items()]
    visit("/")
    give(page, files[:3], "choose")
    expect_models(page, "m0", "m1", "m2")
    give(page, files[3])
    expect(page.get_by_role("alert")).to_contain_text("several here have that name")
    choose(page, button(page, "Replace oof.csv").nth(1), files[3])
    expect_models(page, "m0", "m3", "m2")


def test_reading_options_are_named_and_go_with_the_last_file(page, form, api, tmp_path):
    page.get_by_text("Reading options").click()
    menu(page, "Values").select_option("logits")
    page.get_by_text("Reading options (set: Values)").click()
    button(page, "Remove oof.csv").click()
    give(page, write(tmp_path / "next.csv", wide(2)))
    expect_models(page, "m0", "m1")
    assert start(page, api)[1]["values"] == "probabilities"


def test_the_form_outlasts_a_visit_to_another_page_but_not_its_job(page, form, api):
    control(page, "Cost of m1").fill("7")
    control(page, "Max members").fill("2")
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(control(page, "Max members")).to_have_count(0)
    page.go_back()
    job, dataset = start(page, api)
    assert (costs(dataset)["m1"], job["spec"]["max_members"]) == (7, 2)
    page.go_back()
    expect(control(page, "Predictions")).to_be_attached()
    expect(button(page, "Remove oof.csv")).to_have_count(0)


@pytest.mark.parametrize(("path", "step"), [("datasets/preview", "Reading"), ("jobs", "Sending")])
def test_a_start_that_hangs_can_be_cancelled(page, form, api, path, step):
    datasets, jobs = stored(api)
    network = page.context.new_cdp_session(page)
    paused = []
    network.on("Fetch.requestPaused", lambda event: paused.append(event["requestId"]))
    network.send("Fetch.enable", {"patterns": [{"urlPattern": f"*/v1/{path}"}]})
    if step == "Reading":
        button(page, "Read again").click()
    button(page, "Start").click()
    expect(page.locator(".starting")).to_contain_text(step)
    if step == "Sending":  # A call to the page lets the events in.
        wait_until(lambda: page.title() and paused, "the request")
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("You cancelled")
    # Otherwise `Fetch.disable` could send the job on, before the page's abort has arrived.
    for request in paused if step == "Sending" else ():
        with suppress(Error):
            network.send("Fetch.failRequest", {"requestId": request, "errorReason": "Aborted"})
    network.send("Fetch.disable")
    start(page, api)
    assert stored(api) == (datasets + 1, jobs + 1)


def test_a_stray_drop_with_gaps_goes_to_a_job_with_an_estimate(page, visit, api, tmp_path):
    columns = wide()
    columns["m1"] = ["", *columns["m1"][1:]]
    visit("/")
    card = page.get_by_role("region", name="Files")
    drop(page, card, write(tmp_path / "oof.csv", columns))
    expect(page.get_by_role("alert")).to_contain_text("m1")
    menu(page, "Missing predictions").select_option("keep")
    expect(page.get_by_role("alert")).to_have_count(0)
    menu(page, "Held-out estimate").select_option("Yes")
    job, dataset = start(page, api)
    assert (names(dataset), dataset["rows"]) == (["m0", "m1", "m2"], 60)
    assert job["spec"]["estimate"] is True


def test_the_limits_are_two_keys_from_the_file(page, form):
    control(page, "Predictions").press("Tab")
    expect(button(page, "Skip to the limits").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(control(page, "Max members")).to_be_focused()


def test_h2o_files_without_labels_ask_for_the_labels(page, visit, tmp_path):
    columns = {"predict": [0, 1], "p0": [0.8, 0.3], "p1": [0.2, 0.7]}
    visit("/")
    give(page, [write(tmp_path / f"{name}.csv", columns) for name in ("GBM", "GLM")], "choose")
    expect(page.get_by_role("alert")).to_contain_text("There are no labels")
