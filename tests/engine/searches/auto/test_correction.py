"""`auto` corrects confusions between classes where that pays, and nowhere else."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import to_fields
from qprune.engine.run import Run
from qprune.engine.scoring.measure import held_out_score
from qprune.engine.searches.auto import correction
from qprune.errors import InputError
from qprune.export import to_source
from tests.export.running import columns_of, load, run_sql
from tests.export.test_exports import database  # noqa: F401
from tests.runs import finish, finished, resolved


def confused(seed=0, rows=1200, classes=4, where=slice(None), **fields):
    """On the rows `where`, every model takes class 1 for class 2, and class 2 for class 1."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    seen = labels.copy()
    seen[where] = np.r_[0, 2, 1, 3:classes][labels[where]]
    calibrated = 2 * (2 * np.eye(classes)[seen] + random.normal(size=(rows, classes)))
    odds = np.exp(calibrated + random.normal(size=(3, rows, classes)))
    return Library(
        task="multiclass",
        models=("a", "b", "c"),
        classes=tuple(f"c{k}" for k in range(classes)),
        predictions=odds / odds.sum(2, keepdims=True),
        labels=labels,
        values="probabilities",
        **fields,
    )


def answer(library, **spec):
    return finished(library, estimate=False, **spec).result().best.ensemble


@pytest.fixture(scope="module")
def result():
    return finished(confused()).result()


def test_it_pays_on_new_rows_as_the_estimate_says(result):
    recipe, new = result.best.ensemble, confused(1, 5000)
    ours = held_out_score(recipe, new, "log_loss")
    assert ours < 0.7 * held_out_score(replace(recipe, correction=None), new, "log_loss")
    assert result.estimate.score == pytest.approx(ours, rel=0.15)
    assert result.estimate.score > result.best.score
    assert recipe.format == 6
    assert Recipe.load(to_fields(recipe)) == recipe


def test_the_result_says_what_it_corrects(result):
    first = result.corrections[0]
    assert {first.before, first.after} & {"c1", "c2"}
    assert f"from {first.before!r} to {first.after!r}" in result.conclusion


@pytest.mark.parametrize(
    ("library", "spec"),
    [
        (confused(where=slice(0)), {}),
        (confused(), {"params": {"combiner": "convex"}}),
        (confused(classes=80, rows=2000), {}),
        (confused(where=slice(900), times=np.arange(1200) // 50), {}),
        (confused(where=slice(600), groups=np.arange(1200) // 600), {}),
    ],
    ids=["no confusion", "convex", "many classes", "it has ended", "one group's"],
)
def test_no_correction(library, spec):
    assert answer(library, **spec).correction is None


def test_an_incumbent_keeps_gains_or_loses_its_correction(result):
    def after(library, incumbent):
        own = finished(library, incumbent=incumbent, estimate=False).result()
        return own.decision.action, own.best.ensemble.correction is not None

    recipe = result.best.ensemble
    assert after(confused(), recipe) == ("keep", True)
    assert [after(confused(seed), recipe) for seed in range(1, 8)].count(("keep", True)) >= 4
    assert after(confused(), replace(recipe, correction=None)) == ("reweight", True)
    assert after(confused(1, where=slice(0)), recipe) == ("switch", False)


def test_a_run_goes_on_from_any_checkpoint(result):
    library = confused()
    spec = resolved(library)
    run = Run(library, spec)
    while run.searching:
        run.advance(0)
        run = Run(library, spec, checkpoint=run.checkpoint())
    resumed = finish(run).result()
    assert (resumed.best.ensemble, resumed.estimate) == (result.best.ensemble, result.estimate)


def test_every_export_corrects_the_rows_that_have_every_member(database):  # noqa: F811
    library = confused()
    library.predictions[0, :40:2] = np.nan
    recipe = answer(library, max_members=2, include=["a"])
    assert recipe.stand_ins
    given = {model: values[:40] for model, values in library.columns.items()}
    ours = recipe.predict_proba(given)
    is_plain = (ours == replace(recipe, correction=None).predict_proba(given)).all(1)
    assert is_plain.tolist() == [True, False] * 20
    assert load(to_source(recipe, "python")).predict_proba(given) == pytest.approx(ours, abs=1e-9)
    rows = run_sql(database, to_source(recipe, "sql"), columns_of(given, recipe.classes))
    assert np.array([row[1:] for row in rows]) == pytest.approx(ours, abs=1e-9)


def test_a_correction_of_the_wrong_shape_is_refused(result):
    fields = to_fields(result.best.ensemble)
    for change in ({"correction": fields["correction"][1:]}, {"combiner": "mean"}):
        with pytest.raises(InputError, match="`correction` is for"):
            Recipe.load(fields | change)


def test_a_clear_gain_takes_one_fold_and_each_other_point_one_fit(monkeypatch):
    fit, sizes = correction.fit_correction, []
    counted = lambda inputs, *rest: sizes.append(len(inputs)) or fit(inputs, *rest)  # noqa: E731
    monkeypatch.setattr(correction, "fit_correction", counted)
    front = finished(confused(), estimate=False).result().front
    assert all(point.ensemble.correction for point in front)
    assert sizes[:2] == [960, 960]
    assert set(sizes[2:]) == {1200}
