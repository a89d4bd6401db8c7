from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.checkpoint import unpack
from qprune.engine.run import Run
from qprune.engine.scoring.folds import folds
from qprune.errors import InputError
from tests import twins
from tests.libraries import make_library
from tests.runs import apply, findings_of, finish, finished, resolved


def regression(noises, rows=1000, **fields):
    """Each model is the truth with its own independent noise."""
    library = make_library("regression", len(noises), rows, **fields)
    noise = np.random.default_rng(1).normal(size=(len(noises), rows)) * np.c_[noises]
    return replace(library, predictions=library.labels + noise)


def test_a_clear_gain_is_better():
    result = finished(regression([1, 1, 1, 1])).result()
    estimate = result.estimate
    assert (estimate.verdict, estimate.baseline) == ("better", "best_single")
    low, high = estimate.interval
    assert 0 < low < estimate.baseline_score - estimate.score < high
    assert "better than the best single model" in result.conclusion


def test_no_gain_is_unclear_and_one_model_is_said_to_be_the_answer():
    result = finished(regression([0.1, 3, 3])).result()
    assert result.estimate.verdict == "unclear"
    assert result.conclusion.startswith("One model alone is the answer: m0.")


def test_a_gain_from_recalibration_alone_is_called_that():
    library = regression([0.5])
    result = finished(replace(library, predictions=library.predictions + 1)).result()
    assert result.estimate.verdict == "better"
    assert "recalibrating" in result.conclusion


def test_a_named_baseline_is_no_candidate_and_can_win():
    library = regression([0.1, 1, 1])
    result = finished(library, baseline="m0").result()
    assert (result.estimate.verdict, result.estimate.baseline) == ("worse", "m0")
    assert result.estimate.baseline_score == pytest.approx(result.models[0].score)
    assert not result.models[0].selected


def test_a_recipe_from_other_rows_is_a_baseline_as_it_stands_with_its_own_threshold():
    library = make_library(rows=600)
    old = finished(library, method="eprl", metric="f1", candidates=["m0", "m1"]).result().best
    spec = {"metric": "f1", "baseline": old.ensemble, "refit_baseline": False}
    estimate = finished(library, **spec).result().estimate
    assert (estimate.baseline, estimate.baseline_score) == ("recipe", pytest.approx(old.score))


def test_a_recipe_is_no_different_from_itself():
    library = make_library(models=40, rows=300)
    own = finished(library, estimate=False).result().best.ensemble
    estimate = finished(library, baseline=own).result().estimate
    assert (estimate.verdict, estimate.baseline_score) == ("unclear", estimate.score)


def test_a_baseline_gains_no_verdict_from_having_been_fitted_to_these_rows():
    library = regression([3] * 60, rows=100)
    overfitted = finished(library, method="stacking").result().best
    as_it_stands, refitted = (
        finished(library, baseline=overfitted.ensemble, refit_baseline=refit).result().estimate
        for refit in (False, True)
    )
    assert (as_it_stands.verdict, refitted.verdict) == ("worse", "unclear")
    assert refitted.baseline_score > 1.5 * overfitted.score


def test_a_baseline_with_better_members_still_wins_and_one_that_has_gone_stale_loses():
    library = regression([0.2, 0.2, 1, 1])
    good = finished(library, estimate=False).result().best.ensemble
    result = finished(library, baseline=good, candidates=["m2", "m3"]).result()
    assert result.estimate.verdict == "worse"
    assert findings_of(result)[-1] == ("worse_than_baseline", [], True)
    stale = replace(good, intercepts=(1.0,))
    assert finished(library, baseline=stale).result().estimate.verdict == "better"


def test_the_verdict_credits_no_recalibration_that_the_recipe_lacks():
    library = regression([0.5, 0.6, 0.7])
    result = finished(replace(library, predictions=-library.predictions)).result()
    assert apply(result.best.ensemble, library) == pytest.approx(library.predictions[0])
    assert (result.estimate.verdict, result.estimate.interval) == ("unclear", (0, 0))
    assert "recalibrating" not in result.conclusion
    assert findings_of(result)[0] == ("no_skill", [], True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ("a", "b")}, "classes"),
        ({"members": ()}, "`baseline`: .* lacks members"),
        ({"combiner": "mode"}, "no combiner 'mode'"),
        ({"intercepts": None}, "numbers that 'log_linear' needs"),
        ({"format": 99}, "Upgrade qprune"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused(change, message):
    library = make_library()
    recipe = finished(library, estimate=False).result().best.ensemble
    with pytest.raises(InputError, match=message):
        resolved(library, baseline=replace(recipe, **change))


def test_noise_that_flatters_the_score_does_not_flatter_the_estimate():
    library = make_library(models=40, rows=200)
    library.predictions[:] = np.random.default_rng(1).random((40, 200))
    result = finished(library, method="eprl", estimate=True, params={"episodes": 300}).result()
    assert result.estimate.score < 0.55 < result.best.score


def test_copies_of_a_row_in_one_group_do_not_narrow_the_interval():
    copies = np.arange(100).repeat(10)
    library = regression([1, 1, 1], rows=100).take(copies)
    apart, grouped = (
        np.ptp(finished(replace(library, groups=groups)).result().estimate.interval)
        for groups in (None, copies)
    )
    assert grouped > 2 * apart


@pytest.mark.parametrize(("rows", "groups"), [(49, None), (200, np.zeros(200, int))])
def test_too_few_rows_or_groups_give_no_estimate(rows, groups):
    assert finished(make_library(rows=rows, groups=groups)).result().estimate is None


@pytest.mark.parametrize("metric", ["log_loss", "roc_auc", "mcc"])
def test_a_class_with_one_row_still_gets_an_estimate(metric):
    library = make_library(rows=100, labels=np.eye(100, dtype=int)[0])
    estimate = finished(library, metric=metric).result().estimate
    assert np.isfinite([estimate.score, *estimate.interval]).all()


def test_a_class_that_lies_in_a_few_of_many_groups_gets_an_interval():
    library = make_library(rows=1400)
    sick = np.flatnonzero(library.labels == 1)[:120]
    library = library.take(np.append(sick, np.flatnonzero(library.labels == 0).repeat(2)))
    groups = np.append(np.arange(120) % 4, 4 + np.arange(library.rows - 120))
    run = finished(replace(library, groups=groups), metric="roc_auc", estimate=True)
    low, high = run.result().estimate.interval
    assert -1 < low <= high < 1


def test_a_cancel_during_the_estimate_keeps_the_ensemble():
    library = make_library()
    run = Run(library, resolved(library))
    while run.progress.episodes < 300:
        run.advance(0)
    run.advance(0)
    assert not run.done
    run.cancel()
    result, whole = run.result(), finish(Run(library, resolved(library))).result()
    assert (result.estimate, result.best.ensemble) == (None, whole.best.ensemble)
    expected = twins.score(library, "log_loss", twins.mean(library, range(6)))
    assert result.baselines.all_models.score == pytest.approx(expected)


def test_a_time_limit_during_the_estimate_keeps_the_ensemble():
    library = make_library()
    run = Run(library, resolved(library))
    while "estimate" not in unpack(run.checkpoint()):
        run.advance(0)
        run.snapshot()
    late = finish(Run(library, resolved(library, time_limit=1e-9), checkpoint=run.checkpoint()))
    result, whole = late.result(), finish(run).result()
    assert (late.stop_reason, result.estimate) == ("time_limit", None)
    assert result.best.ensemble == whole.best.ensemble
    assert result.front


def test_folds_are_stratified_and_hold_each_row_out_once():
    library = make_library(rows=200, labels=(np.arange(200) < 10).astype(int))
    pairs = folds(library, 0)
    assert [library.labels[held].sum() for _, held in pairs] == [2] * 5
    assert sorted(np.concatenate([held for _, held in pairs])) == list(range(200))


@pytest.mark.parametrize("times", [None, np.arange(200)])
def test_folds_keep_apart_groups_that_do_not_span_the_time(times):
    groups = (np.arange(200) + np.random.default_rng(0).integers(0, 10, 200)) // 7
    pairs = folds(make_library(groups=groups, times=times), 0)
    assert len(pairs) == 5
    assert all(set(groups[training]).isdisjoint(groups[held]) for training, held in pairs)


def test_time_decides_the_estimate_of_series_that_run_side_by_side():
    """One model is good at first and the other at last, so the past misleads."""
    groups, times = np.tile(np.arange(20), 60), np.arange(60).repeat(20)
    library = regression([0, 0], 1200, groups=groups, times=times)
    library.predictions[:] += np.random.default_rng(1).normal(size=(2, 1200)) * [
        times / 10,
        3 - times / 20,
    ]
    forward, backward = (
        finished(replace(library, times=order)).result().estimate for order in (times, 59 - times)
    )
    assert abs(forward.score / backward.score - 1) > 0.05


def test_errors_that_all_series_share_at_a_cutoff_do_not_count_as_independent():
    groups, times = np.arange(40).repeat(6), np.tile(np.arange(6), 40)
    library = regression([0.2, 0.2], 240, groups=groups, times=times)
    verdicts = set()
    for seed in range(12):
        shocks = np.random.default_rng(seed).normal(size=(2, 6))[:, times]
        shocked = replace(library, predictions=library.predictions + shocks)
        verdicts.add(finished(shocked).result().estimate.verdict)
    assert "better" not in verdicts


def test_one_series_is_resampled_by_periods():
    library = make_library(groups=np.zeros(200, int), times=np.arange(200))
    assert finished(library).result().estimate is not None


@pytest.mark.parametrize("groups", [None, np.arange(200) % 10, np.arange(200) // 4])
def test_folds_run_forward_in_time(groups):
    times = np.random.default_rng(0).integers(0, 40, 200)
    pairs = folds(make_library(times=times, groups=groups), 0)
    assert len(pairs) == 5
    assert all(times[training].max() < times[held].min() for training, held in pairs)


@pytest.mark.parametrize(
    "spec",
    [
        {"metric": "f1"},
        {"method": "best_single", "estimate": True},
        {"operating_point": {"min_recall": 0.8}, "baseline": "m0"},
    ],
)
def test_it_ends_the_same_after_resuming_from_every_checkpoint(spec):
    library = make_library(rows=100)
    run = Run(library, resolved(library, **spec))
    while not run.done:
        run.advance(0)
        run = Run(library, resolved(library, **spec), checkpoint=run.checkpoint())
    assert run.result().estimate == finished(library, **spec).result().estimate is not None


def test_an_estimate_that_does_not_fit_the_time_limit_is_null():
    run = finished(make_library(), time_limit=1e-9)
    assert (run.stop_reason, run.result().estimate) == ("time_limit", None)


def test_a_baseline_keeps_its_own_threshold_under_accuracy():
    library = make_library("binary", 3, 300)
    recipe = finished(library, method="best_single").result().best.ensemble
    never = replace(recipe, threshold=1.0)
    estimate = finished(library, metric="accuracy", baseline=never).result().estimate
    assert estimate.baseline_score == pytest.approx(np.mean(library.labels == 0))


def test_there_is_no_estimate_when_the_held_out_rows_have_one_class():
    library = make_library("binary", 3, 300, times=np.arange(300))
    early = replace(library, labels=(np.arange(300) < 20).astype(np.int64))
    result = finished(early, metric="roc_auc").result()
    assert result.estimate is None
    assert "There is no estimate: it needs" in result.conclusion


def test_a_perfect_model_is_not_found_worse_than_itself():
    library = make_library(rows=3000)
    library.predictions[2] = library.labels
    result = finished(library).result()
    assert result.best.score == pytest.approx(0, abs=1e-4)
    assert result.estimate.verdict == "unclear"
