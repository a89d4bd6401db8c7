"""`qprune export`."""

import json
import runpy
from pathlib import Path

import numpy as np

import qprune
from tests.api.calls import binary

DATA = binary()


def test_a_recipes_file_becomes_code_that_predicts_alike(cli):
    result = qprune.select(**DATA, estimate=False)
    result.save("recipe.json")
    cli("export", "recipe.json", "--out", "ensemble.py")
    exported = runpy.run_path("ensemble.py")["predict_proba"](DATA["predictions"])
    np.testing.assert_allclose(exported, result.predict_proba(DATA["predictions"]), atol=1e-9)
    assert cli("export", "recipe.json").stdout == Path("ensemble.py").read_text()
    assert "overwrite" in cli("export", "recipe.json", "--out=recipe.json", code=1).stderr
    assert "--pick" in cli("export", "recipe.json", "--pick=policy", code=1).stderr


def test_a_job_is_exported_by_its_server(cli, server):
    with qprune.Client(server) as client:
        result = client.select(**DATA, estimate=False)
    export = ["export", result.job_id, "--server", server]
    single = json.loads(cli(*export, "--format=json", "--pick=best_single").stdout)
    assert qprune.Recipe.load(single) == result.recipe("best_single")
    assert "SELECT" in cli(*export, "--format=sql").stdout
    result.save("recipe.json")
    for source in (export, ["export", "recipe.json"]):
        assert "AS `prediction`" in cli(*source, "--format=sql", "--dialect=spark").stdout
        assert "Only the format 'sql'" in cli(*source, "--dialect=spark", code=1).stderr
    assert "absent" in cli(*export, "--pick=absent", code=1).stderr


def test_every_way_to_apply_a_job_answers_rows_with_gaps_alike(cli, server):
    with qprune.Client(server) as client:
        result = client.select(**DATA, method="all_models", params={"combiner": "mean"})
    result.save("recipe.json")
    first, *others = DATA["predictions"]
    given = {first: [0.9, None, None]} | {model: [0.9, 0.2, None] for model in others}
    Path("new.json").write_text(json.dumps(given))
    expected = [0.9, 0.2, np.nan]
    np.testing.assert_allclose(result.predict_proba(given, missing="keep")[:, 1], expected)
    labels = [*result.recipe().classes[::-1], None]
    assert result.predict(given, missing="keep").tolist() == labels
    for source in (["recipe.json"], [result.job_id, "--server", server]):
        assert "keep" in cli("predict", *source, "new.json", code=1).stderr
        printed = cli("predict", *source, "new.json", "--json", '--options={"missing": "keep"}')
        answer = json.loads(printed.stdout)
        assert (answer["predictions"], answer["absent"]) == (labels, result.absent(given))
        cli("export", *source, "--missing=keep", "--out=ensemble.py")
        exported = runpy.run_path("ensemble.py")["predict_proba"](given)
        np.testing.assert_allclose(exported[:, 1], expected)
