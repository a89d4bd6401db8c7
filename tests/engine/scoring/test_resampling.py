import numpy as np
import pytest

from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.resampling import (
    draw_double_or_nothing,
    draw_with_replacement,
    is_large_sample,
    resampler,
)
from tests.engine.scoring.test_measure import CASES, WEIGHTS, awkward_predictions
from tests.libraries import make_library


@pytest.mark.parametrize("weights", [None, WEIGHTS["uneven"]], ids=["equal", "uneven"])
@pytest.mark.parametrize(("task", "metric"), CASES)
def test_a_sample_scores_as_its_rows_would_if_they_were_repeated(task, metric, weights):
    library = make_library(task, rows=80, decimals=1, weights=weights)
    measure, drawn = Measure(library, metric), np.random.default_rng(0).integers(0, 4, 80)
    without_a_class = drawn * (library.labels != library.labels[0])
    for p in awkward_predictions(library):
        measure.score_deployed(p)  # what it caches for all the rows must not reach a sample
        score = resampler(measure, p)
        for counts in (drawn, without_a_class):
            rows = np.arange(80).repeat(counts)
            expected = Measure(library.take(rows), metric).score_deployed(p[rows])
            assert score(counts[None].astype(float)) == pytest.approx([expected], abs=1e-12)


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", "f1"])
def test_a_large_sample_varies_as_it_does_in_the_ordinary_bootstrap(metric):
    random = np.random.default_rng(0)
    library = make_library(rows=1001, decimals=1, weights=random.uniform(0, 2, 1001))
    measure, p = Measure(library, metric), library.predictions[0].astype(float)
    quick = resampler(measure, p, is_large=True)
    assert quick(np.ones((1, 1001))) == pytest.approx([measure.score_deployed(p)])
    drawn = np.vstack([draw_with_replacement(random, 1001) for _ in range(1000)])
    spread = np.std(quick(draw_double_or_nothing(random, 1001, 1000)))
    assert spread == pytest.approx(np.std(resampler(measure, p)(drawn)), rel=0.1)


@pytest.mark.parametrize(("task", "metric"), [("binary", "roc_auc"), ("regression", "rmse")])
def test_a_sample_whose_weight_lies_in_a_few_rows_or_groups_is_not_large(task, metric):
    rows = np.arange(2000)
    even = Measure(make_library(task, rows=2000), metric)
    uneven = Measure(make_library(task, rows=2000, weights=np.where(rows < 9, 1e3, 1)), metric)
    assert is_large_sample(even, rows)
    assert not is_large_sample(even, rows // 4)
    assert not is_large_sample(even, (rows - 800).clip(0))
    assert not is_large_sample(uneven, rows)
