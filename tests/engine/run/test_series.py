"""Forecasts of many series: cutoffs, scales, and the estimate of each series and level."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, root_mean_squared_error

from qprune.engine.journal import complete
from qprune.engine.library import Library
from qprune.engine.run import Run
from qprune.engine.run.coverage import coverage
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.run.scaling import row_scales, scaled
from qprune.engine.scoring.folds import clusterings, folds
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import summarise
from qprune.errors import InputError
from tests.libraries import make_library
from tests.runs import apply, findings_of, finished, names, resolved

LEVELS = (0.1, 0.5, 0.9)
NORMAL = np.array([-1.2816, 0, 1.2816])


def forecasts(task="regression", series=6, cutoffs=18, horizon=3, large=1000.0, width=1.0):
    """`for_large` is the better model on the first series, and `for_small` on all the others."""
    random = np.random.default_rng(0)
    groups, times, steps = np.indices((series, cutoffs, horizon)).reshape(3, -1)
    signal, first = 5 + 3 * random.normal(size=len(groups)), groups == 0
    noise = np.array([np.where(first, 0.2, 3), np.where(first, 3, 0.2), np.full(len(first), 2.5)])
    sizes = np.where(first, large, 1.0)
    predictions = signal + noise * random.normal(size=noise.shape)
    if task == "quantile":
        predictions = predictions[..., None] + width * NORMAL
    return Library(
        task,
        ("for_large", "for_small", "middling"),
        (),
        np.ascontiguousarray((predictions.T * sizes[:, None]).T),
        sizes * (signal + random.normal(size=len(groups))),
        groups=groups,
        times=times,
        known_at=times + steps + 1,
        group_names=tuple(f"shop {g}" for g in range(series)),
        quantiles=LEVELS if task == "quantile" else (),
    )


def held_rows(library):
    return np.concatenate([held for _, held in folds(library, 0)])


def weights_of(recipe):
    return {member.model: member.weight for member in recipe.members}


def test_a_fold_trains_on_every_target_that_was_known_at_its_cutoff_and_no_other():
    library = forecasts(horizon=5)
    pairs = folds(library, 0)
    assert len(pairs) == 5
    for training, held in pairs:
        known = np.flatnonzero(library.known_at <= library.times[held].min())
        assert list(training) == list(known)


def test_there_is_no_estimate_if_no_target_was_known_in_time():
    library = forecasts(cutoffs=4)
    result = finished(replace(library, known_at=library.known_at + 4)).result()
    assert result.estimate is None
    assert "no target was known yet at a later cutoff" in result.conclusion


def test_the_bootstrap_keeps_overlapping_horizons_together():
    library = forecasts(series=1, cutoffs=60, horizon=7)
    rows = np.arange(library.rows)
    (periods,), (short,) = (
        clusterings(x, rows) for x in (library, replace(library, known_at=None))
    )
    assert np.bincount(periods).tolist() == [12 * 7] * 5
    assert short.max() + 1 == 15


CASES = [
    *((m, "regression", metric) for m in METHODS for metric in ("rmse", "mae") if m != "cascade"),
    *((method, "quantile", "pinball") for method in ("auto", "forward_selection", "lattice")),
]


@pytest.mark.parametrize(("method", "task", "metric"), CASES)
def test_scaled_series_count_alike_and_the_recipe_takes_unscaled_rows(method, task, metric):
    library = forecasts(task)
    spec = {"method": method, "metric": metric, "estimate": False, "scale_series": True}
    result = finished(library, **spec).result()
    assert result.baselines.best_single.model == "for_small"
    scales, recipe = row_scales(library, metric), result.best.ensemble
    y, p = library.labels / scales, (apply(recipe, library).T / scales).T
    if task == "quantile":
        score = np.mean([mean_pinball_loss(y, p[:, k], alpha=q) for k, q in enumerate(LEVELS)])
    else:
        score = {"rmse": root_mean_squared_error, "mae": mean_absolute_error}[metric](y, p)
    assert result.best.score == pytest.approx(score)
    if method not in ("all_models", "effective_voting"):  # six series are too few for a t-test
        assert score <= 1.1 * result.baselines.best_single.score


@pytest.mark.parametrize(
    ("task", "metric"), [("regression", "rmse"), ("regression", "mae"), ("quantile", "pinball")]
)
def test_the_unit_of_one_series_changes_nothing_once_series_are_scaled(task, metric):
    small, large = (
        finished(forecasts(task, large=size), metric=metric, scale_series=True).result()
        for size in (1.0, 1e6)
    )
    expected = pytest.approx(weights_of(small.best.ensemble), abs=1e-3)
    assert weights_of(large.best.ensemble) == expected
    assert large.estimate.interval == pytest.approx(small.estimate.interval, abs=1e-3)
    plain = finished(forecasts(task), metric=metric, estimate=False).result()
    assert (names(plain.best.ensemble)[0], names(large.best.ensemble)[0]) == (
        "for_large",
        "for_small",
    )


@pytest.mark.parametrize("value", [0.0, 7.0])
@pytest.mark.parametrize("error", [0.0, 1e-7])
def test_a_flat_series_does_not_decide(value, error):
    library = forecasts()
    flat = library.groups == 1
    library.labels[flat] = value
    library.predictions[:, flat] = value + np.array([[error], [0.01], [error]])
    result = finished(library, scale_series=True).result()
    assert names(result.best.ensemble)[0] == "for_small"
    assert np.isfinite(result.estimate.interval).all()


def test_series_that_every_model_gets_right_have_the_scale_one():
    library = forecasts()
    zeros = replace(library, predictions=0 * library.predictions, labels=0 * library.labels)
    assert set(row_scales(zeros, "rmse")) == {1}


def test_held_out_labels_do_not_reach_a_folds_scales():
    library = forecasts()
    training, held = folds(library, 0)[2]
    labels = library.labels.copy()
    labels[held] *= 100
    spec = resolved(library, scale_series=True)
    one, other = (
        complete(
            FoldBuilder(scaled(Problem(x, summarise(x), spec)), [training], None, None).start(
                0, None
            )
        )[0]
        for x in (library, replace(library, labels=labels))
    )
    assert list(one.measure.weights) == list(other.measure.weights)
    assert list(one.library.weights) == list(other.library.weights)
    assert one.summary == other.summary


@pytest.mark.parametrize(
    ("library", "spec", "message"),
    [
        (make_library(groups=np.arange(200) % 4), {}, "this is a binary task"),
        (make_library("regression"), {}, "has no groups"),
        (forecasts(), {"metric": "mae", "params": {"combiner": "log_linear"}}, "cannot be fitted"),
    ],
)
def test_scaling_is_refused_where_it_has_no_meaning(library, spec, message):
    with pytest.raises(InputError, match=message):
        resolved(library, scale_series=True, **spec)


def test_the_result_counts_the_series_that_gain_and_names_the_worst():
    library = forecasts(large=1.0)
    spec = {"method": "best_single", "estimate": True, "baseline": "for_large"}
    result = finished(library, **spec).result()
    series, held = result.estimate.series, held_rows(library)
    rows = held[library.groups[held] == 0]
    own = [root_mean_squared_error(library.labels[rows], p[rows]) for p in library.predictions]
    assert (series.count, series.better, series.worst.name) == (6, 5, "shop 0")
    assert (series.worst.score, series.worst.baseline_score) == pytest.approx((own[1], own[0]))
    assert "beats the baseline on 5 of the 6 series." in result.conclusion
    assert "Where it compares worst (on 'shop 0')" in result.conclusion


@pytest.mark.parametrize(("width", "warns"), [(1.2, False), (0.2, True)])
def test_coverage_is_of_the_answer_on_held_out_rows(width, warns):
    library = forecasts("quantile", width=width)
    library = replace(library, weights=1.0 + library.times % 2)
    spec = {"method": "best_single", "estimate": True, "scale_series": True}
    result, held = finished(library, **spec).result(), held_rows(library)
    below = library.labels[held, None] <= apply(result.best.ensemble, library)[held]
    assert [c.level for c in result.estimate.coverage] == list(LEVELS)
    shares = np.average(below, 0, library.weights[held])
    assert [c.share for c in result.estimate.coverage] == pytest.approx(shares)
    assert (("coverage", [], False) in findings_of(result)) == warns


def test_coverage_after_a_fall_back_is_the_single_models():
    library = forecasts("quantile", large=1.0)
    library.predictions[2] += 30
    result, held = (
        finished(library, method="all_models", estimate=True).result(),
        held_rows(library),
    )
    assert result.estimate.fell_back
    below = library.labels[held, None] <= apply(result.best.ensemble, library)[held]
    assert [c.share for c in result.estimate.coverage] == pytest.approx(below.mean(0))


def test_counts_that_equal_their_quantile_are_not_miscalibrated():
    library = forecasts("quantile")
    rows = np.arange(library.rows)
    sparse = replace(library, labels=1.0 * (rows % 20 == 0))
    every, far_off = coverage(sparse, rows, np.zeros((len(rows), 3)), [rows])
    assert every[0].share > 0.9
    assert far_off == []


@pytest.mark.parametrize("scale_series", [False, True])
def test_a_quantile_recipe_is_a_baseline_and_an_incumbent(scale_series):
    library = forecasts("quantile")
    first = finished(library, scale_series=scale_series).result()
    recipe = first.best.ensemble
    again = finished(library, scale_series=scale_series, baseline=recipe, incumbent=recipe).result()
    assert (again.decision.action, again.estimate.verdict) == ("keep", "unclear")
    assert again.estimate.series.count == 6
    assert all(point.ensemble.quantiles == LEVELS for point in first.front)


def test_a_run_that_is_restored_after_every_step_ends_alike():
    library = forecasts("quantile", series=3)
    spec = {"method": "forward_selection", "params": {"rounds": 3}, "estimate": True}
    spec = resolved(library, scale_series=True, **spec)
    run = Run(library, spec)
    for _ in range(40):
        run = Run(library, spec, checkpoint=run.checkpoint())
        for _ in range(3):
            run.advance(0)
    while not run.done:
        run.advance()
    assert run.result().estimate == finished(library, **dict(spec)).result().estimate
