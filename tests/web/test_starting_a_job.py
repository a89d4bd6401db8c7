"""The dashboard, from dropped files to a started job."""

from playwright.sync_api import expect

from tests.api.calls import ok, regression
from tests.web.gestures import button, column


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
    expect(page.locator(".verdict")).to_be_visible()
