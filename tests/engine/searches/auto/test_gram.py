import numpy as np
import pytest

from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto import quadratic
from qprune.engine.searches.auto.features import Features
from qprune.engine.searches.auto.gram import Gram
from qprune.engine.searches.auto.reference import LOSSES
from qprune.engine.summary import summarise
from tests.libraries import make_library
from tests.runs import resolved


@pytest.mark.parametrize("count", [1, 2, 3, 4, 11])
def test_strips_of_any_width_add_up_to_the_product(count):
    rows = np.random.default_rng(0).normal(size=(count, 2600)).astype(np.float32)
    gram = Gram(count, 2501)
    for part in np.split(rows, [2501, 2502, 2534], 1):
        strip = gram.strip(part.shape[1])
        strip[:, : part.shape[1]] = part
        gram.add(strip)
    assert gram.total() == pytest.approx(rows.astype(float) @ rows.T, abs=1e-2)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_hessian_in_strips_is_the_one_made_at_once(task, monkeypatch):
    library = make_library(task, rows=700, weights=np.random.default_rng(0).exponential(size=700))
    features, models = (
        Features(Problem(library, summarise(library), resolved(library))),
        np.arange(5),
    )
    f = features.blend(0, models, np.full(5, 0.2), np.zeros(features.outputs))
    fit = LOSSES[features.task.link](f, features.labels(0), features.weights)
    at_once = quadratic.block_hessian(features, 0, models, fit, extra=f)
    monkeypatch.setattr(quadratic, "_STRIP_VALUES", 1)
    in_strips = quadratic.block_hessian(features, 0, models, fit, extra=f)
    assert in_strips == pytest.approx(at_once, abs=1e-5 * at_once.max())
