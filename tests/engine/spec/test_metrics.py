import numpy as np
import pytest

from qprune.engine.spec.metrics import METRICS, Metric
from tests.libraries import make_library
from tests.runs import apply, finished


def test_a_row_is_enough_for_a_new_metric_to_score_a_job_and_its_estimate(monkeypatch):
    metric = Metric(
        name="max_error",
        tasks=("regression",),
        higher_is_better=False,
        formula=lambda measure, p: float(np.abs(p - measure.labels)[measure.weights > 0].max()),
    )
    monkeypatch.setitem(METRICS, metric.name, metric)
    library = make_library("regression")
    result = finished(library, metric="max_error").result()
    errors = np.abs(apply(result.best.ensemble, library) - library.labels)
    assert result.best.score == pytest.approx(errors.max())
    assert result.estimate.score > np.median(errors)
