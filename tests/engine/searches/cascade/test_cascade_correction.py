"""A cascade over models that confuse classes, each in its own way."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import to_json
from qprune.engine.run import Run
from qprune.errors import InputError
from qprune.export.python import to_python
from qprune.selection.display import as_text
from tests.cascades import cascade_fields, cascade_rows, make_cascade
from tests.runs import apply, finish, finished, resolved

SPEC = {"method": "cascade", "metric": "accuracy", "estimate": False, "max_cost": 4}


def apis(rows=1500, seed=0, cheap_order=(1, 0, 2, 3)):
    """The cheap model swaps the first two classes."""
    random = np.random.default_rng(seed)
    labels, skills = random.integers(4, size=rows), np.array([1.5, 2.2])[:, None, None]
    p = np.exp(skills * (skills * np.eye(4)[labels] + random.normal(size=(2, rows, 4))))
    p /= p.sum(2, keepdims=True)
    p[0] = p[0][:, cheap_order]
    costs = {"cheap": 1.0, "dear": 10.0}
    return Library("multiclass", (*costs,), (*"abcd",), p, labels, "probabilities", costs=costs)


def errors(recipe, library):
    return np.mean(recipe.decisions(apply(recipe, library)) != library.labels)


@pytest.fixture(scope="module")
def result():
    return finished(apis(), **SPEC).result()


def test_it_undoes_a_confusion_and_corrects_nothing_without_one(result):
    order = (0, 1, 2, 3)
    plain = finished(apis(cheap_order=order), **SPEC).result().best.ensemble
    assert (plain.format, result.best.ensemble.format) == (4, 6)
    assert errors(result.best.ensemble, apis(9000, 1)) < 1.1 * errors(plain, apis(9000, 1, order))
    assert "cheap (corrected)" in as_text(result, "accuracy")


def test_the_file_and_the_export_predict_the_same(result, tmp_path):
    recipe, new, exported = result.best.ensemble, apis(200, 1), {"__name__": __name__}
    (tmp_path / "recipe.json").write_text(to_json(recipe))
    assert Recipe.load(tmp_path / "recipe.json") == recipe
    exec(compile(to_python(recipe), "exported", "exec", dont_inherit=True), exported)
    np.testing.assert_allclose(exported["predict_proba"](new.columns), apply(recipe, new))


def test_a_corrected_incumbent_stays_when_a_tenth_of_the_rows_go(result):
    again = finished(apis().take(np.arange(1350)), **SPEC, incumbent=result.best.ensemble)
    assert again.result().decision.action == "keep"


def test_it_resumes_from_any_checkpoint(result):
    library = apis()
    spec = resolved(library, **SPEC)
    run = Run(library, spec)
    for _ in range(100):
        run.advance(0)
        run = Run(library, spec, checkpoint=run.checkpoint())
    assert finish(run).result().best.ensemble == result.best.ensemble


def test_a_stage_adds_its_matrix_only_on_rows_that_have_all_its_models():
    first, second, *_ = make_cascade("multiclass").stages
    a, b = second.after
    matrix = np.random.default_rng(0).normal(size=(7, 3))
    onward = replace(first, rules=(replace(first.rules[1], doubt=1.0),))
    last = replace(second, rules=(replace(second.rules[0], doubt=1.0),))
    plain = replace(make_cascade("multiclass"), stages=(onward, last))
    recipe = replace(plain, stages=(onward, replace(last, correction=tuple(map(tuple, matrix)))))
    columns = cascade_rows("multiclass")
    logs = [np.log(columns[model].clip(plain.clip)) for model in (a, b)]
    added = np.hstack([z - z.mean(1, keepdims=True) for z in logs]) @ matrix[:-1] + matrix[-1]
    columns[a][:10], added[:10] = np.nan, 0
    expected = plain.combine(columns) * np.exp(added)
    np.testing.assert_allclose(recipe.combine(columns), expected / expected.sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("task", "fault"), [("binary", "only a multiclass"), ("multiclass", "4 rows of 3 finite")]
)
def test_a_matrix_that_does_not_fit_its_stage_is_refused(task, fault):
    fields = cascade_fields(task)
    fields["stages"][0]["correction"] = [[0.0], [0.0]]
    with pytest.raises(InputError, match=fault):
        Recipe.load(fields)


def test_the_result_says_what_its_stages_correct(result):
    first = result.corrections[0]
    assert {first.before, first.after} == {"a", "b"}
    assert f"from {first.before!r} to {first.after!r}" in result.conclusion
