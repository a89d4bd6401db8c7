"""The blockwise fit against a general optimiser on the plain formula."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import ttest_1samp

from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto import features, newton
from qprune.engine.searches.auto.reference import RIDGE
from qprune.engine.searches.search import start_search
from qprune.engine.summary import summarise
from tests import twins
from tests.libraries import make_library
from tests.runs import resolved


def plain_prior(library, metric, scale):
    """From scipy's t-test on each model's weighted losses, less those of the best model."""
    rows = np.flatnonzero(library.weights)
    weights, library = library.weights[rows], library.take(rows)
    p = twins.columns(library, range(len(library.models)))

    def by_t_test(losses):
        excess = weights * (losses - losses[(losses @ weights).argmin()])
        t = np.nan_to_num(ttest_1samp(excess, 0, axis=1).statistic)
        return softmax(-(t**2) * len(rows) / (len(rows) - 1) / 2)

    if library.task == "regression":
        errors = np.abs(library.predictions - library.labels)
        return by_t_test(errors if metric == "mae" else errors**2) * 500 / (500 + len(rows) / 2)
    logs, labels = np.log(p.clip(scale.clip)), np.eye(p.shape[2])[library.labels]
    first = by_t_test(-(logs * labels).sum(2))
    nats = len(rows) * min(model.scores["log_loss"] for model in summarise(library).models)
    smoothed = (nats * labels + 10 * np.tensordot(first, p, 1)) / (nats + 10)
    return by_t_test(-(logs * smoothed).sum(2)) * 500 / (500 + nats)


def plain_weights(library, metric, scale):
    weights = library.weights * np.count_nonzero(library.weights) / library.weights.sum()
    n, centre = len(library.models), plain_prior(library, metric, scale)
    if library.task == "regression":
        z = (library.predictions[..., None] - scale.centre) / scale.scale
        target = (library.labels - scale.centre) / scale.scale
    else:
        z = np.log(twins.columns(library, range(n)).clip(scale.clip))

    def objective(x):
        w, b = x[:n], x[n:]
        f, penalty = (
            np.tensordot(w, z, 1) + b,
            RIDGE * (((w - centre) ** 2).sum() + (w.sum() - 1) ** 2),
        )
        if library.task != "regression":
            losses = -log_softmax(f, 1)[np.arange(library.rows), library.labels]
            return weights @ losses + penalty + 2 * b @ b
        error = f[:, 0] - target
        return (
            weights @ (np.hypot(0.3, error) if metric == "mae" else error**2 / 2) + penalty + b @ b
        )

    start = np.r_[np.full(n, 1 / n), np.zeros(z.shape[2])]
    bounds = [(0, None)] * n + [(None, None)] * z.shape[2]
    return minimize(objective, start, bounds=bounds, tol=1e-13).x[:n]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("task", "metric"),
    [("binary", None), ("multiclass", None), ("regression", None), ("regression", "mae")],
)
def test_the_reference_is_the_optimum(task, metric, large, monkeypatch):
    monkeypatch.setattr(newton, "TOLERANCE", 1e-8)
    if large:  # several blocks, none of them kept
        monkeypatch.setattr(features, "_BLOCK_VALUES", 5000)
        monkeypatch.setattr(features, "_KEPT_BYTES", 0)
        monkeypatch.setattr(features, "_KEPT_BYTES_A_VALUE", 0)
    weights = np.random.default_rng(0).integers(0, 4, 400).astype(float)
    library = make_library(task, 40, 400, weights=weights)
    problem = Problem(library, summarise(library), resolved(library, method="auto", metric=metric))
    search = start_search(problem, None)
    search.advance(np.inf)
    assert (len(search.features.blocks) > 1) == large
    expected = plain_weights(library, metric, search.features)
    assert search.guide.reference.blend.weights[0] == pytest.approx(expected, abs=2e-3)
