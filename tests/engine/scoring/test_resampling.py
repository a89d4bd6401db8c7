import numpy as np
import pytest

from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.resampling import resampler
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
            assert score(counts.astype(float)) == pytest.approx(expected, abs=1e-12)
