"""An ensemble that is worse than one model on held-out rows is not handed over."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.run import Run
from tests.libraries import make_library
from tests.runs import apply, findings_of, finished, names, resolved

DILUTING = {"method": "all_models", "estimate": True}


def one_far_ahead(**fields):
    library = make_library("regression", 4, 600, **fields)
    noise = np.random.default_rng(1).normal(size=(4, 600)) * np.c_[[2, 0.1, 2, 2]]
    return replace(library, predictions=library.labels + noise)


def test_the_best_single_model_takes_the_place_of_a_worse_ensemble_unchanged():
    library = one_far_ahead()
    result = finished(library, **DILUTING).result()
    assert (result.estimate.verdict, result.estimate.fell_back) == ("worse", True)
    assert np.array_equal(apply(result.best.ensemble, library), library.predictions[1])
    assert result.best.score == result.baselines.best_single.score
    assert [model.model for model in result.models if model.selected] == ["m1"]
    assert "m1, is the answer, unchanged" in result.conclusion
    assert [point.id for point in result.front] == ["size-1", "size-4"]
    assert result.warnings == []


def test_the_fallback_is_one_more_snapshot_however_often_the_run_is_resumed():
    library = one_far_ahead()
    spec, seen, checkpoint = resolved(library, **DILUTING), [], None
    for _ in range(300):
        run = Run(library, spec, checkpoint=checkpoint, last=seen[-1] if seen else None)
        run.advance(0)
        seen += filter(None, [run.snapshot()])
        checkpoint = run.checkpoint()
    assert [(snapshot.seq, snapshot.ensemble.size) for snapshot in seen] == [(1, 4), (2, 1)]
    assert seen[0].objective == seen[1].objective
    assert run.result().best == seen[1]


def test_with_a_baseline_the_verdict_is_on_the_model_that_is_returned():
    result = finished(one_far_ahead(), **DILUTING, baseline="m0").result()
    assert (names(result.best.ensemble), result.estimate.fell_back) == (["m1"], True)
    assert result.estimate.verdict == "better"
    assert result.estimate.score == pytest.approx(result.best.score)


def test_members_that_the_spec_includes_stay_and_get_a_warning():
    result = finished(one_far_ahead(), **DILUTING, include=["m0"]).result()
    assert (result.best.ensemble.size, result.estimate.fell_back) == (4, False)
    assert result.estimate.verdict == "worse"
    assert findings_of(result)[0] == ("worse_than_baseline", ["m1"], True)


def test_the_interval_allows_for_the_noise_of_the_selection(monkeypatch):
    def width():
        return np.ptp(finished(library, **DILUTING).result().estimate.interval)

    library = make_library("regression", rows=600)
    widened = width()
    monkeypatch.setattr("qprune.engine.run.verdict._SELECTION_NOISE", 1)
    assert widened == pytest.approx(1.5 * width())


def weak_voters():
    library, random = make_library("binary", 8, 2000), np.random.default_rng(0)
    is_right = random.random((8, 2000)) < np.c_[[0.75] + [0.62] * 7]
    votes = np.where(is_right, library.labels, 1 - library.labels)
    return replace(library, predictions=votes.astype(library.predictions.dtype))


@pytest.mark.parametrize("point", [{"error_costs": {"1": {"0": 20}}}, {"min_precision": 0.92}])
def test_an_ensemble_that_gives_up_accuracy_for_the_operating_point_stays(point):
    library = replace(weak_voters(), classes=("0", "1"))
    result = finished(library, metric="accuracy", operating_point=point).result()
    assert (result.estimate.verdict, result.estimate.fell_back) == ("worse", False)
    assert result.best.ensemble.size > 1
    assert "gives up some accuracy on purpose" in result.conclusion


def test_an_ensemble_that_also_serves_the_operating_point_worse_is_set_aside():
    library = replace(weak_voters(), classes=("0", "1"))
    library.predictions[1:] = library.predictions[1]
    spec = {"metric": "accuracy", "operating_point": {"error_costs": {"1": {"0": 1.1}}}}
    assert finished(library, **DILUTING, **spec).result().estimate.fell_back


def test_a_minimum_of_one_does_not_ask_for_more_rows():
    result = finished(weak_voters(), operating_point={"min_recall": 1.0}).result()
    assert "Ask for less than 1" in result.conclusion


def test_rows_of_one_time_are_named_as_the_reason_for_no_estimate():
    library = replace(one_far_ahead(), times=np.zeros(600, np.int64))
    assert "two times" in finished(library).result().conclusion
