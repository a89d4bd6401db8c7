import math
from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.journal import complete
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import summarise
from tests.libraries import make_library
from tests.runs import resolved

VALUES = {
    "smooth": lambda p: p,
    "tied": lambda p: p.round(1),
    "close together": lambda p: 0.5 + p.astype(float) * 1e-9,
    "near 0 and 1": lambda p: np.where(p < 0.5, -0.0, 1 - (1 - p) ** 12),
    "copies": lambda p: np.ascontiguousarray(p[np.arange(len(p)) % 4]),
}


def scored(problem):
    """Restored after every step, as a job may be."""
    singles = SingleModelScores(problem)
    for _ in problem.library.models:
        singles.advance(-math.inf)
        singles = SingleModelScores(problem, singles.scores)
    assert singles.done
    return singles


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("seed", range(4))
def test_ceilings_on_auc_never_change_the_leader(values, seed):
    weights = np.random.default_rng(seed).poisson(2, 300) / 3 if seed % 2 else None
    library = make_library(models=12, rows=300, seed=seed, decimals=7, weights=weights)
    library = replace(library, predictions=VALUES[values](library.predictions))
    exclude, trainings = [], [np.arange(200), np.arange(100, 300), np.arange(300)]
    for _ in range(2):  # and then without that leader
        spec = resolved(library, metric="roc_auc", exclude=exclude)
        problem = Problem(library, summarise(library), spec)
        builder = FoldBuilder(problem, trainings, None, None)
        for number, rows in enumerate(trainings):
            fold, own = complete(builder.start(number, None))[0], library.take(rows)
            exact, quick = scored(Problem(own, summarise(own), spec)), scored(fold)
            assert quick.leader == exact.leader
            assert quick.scores[quick.leader] == exact.scores[exact.leader]
            assert (quick.scores >= exact.scores - 1e-12).all()
            if values == "smooth":
                assert (quick.scores > exact.scores).any()
        exclude = [library.models[exact.leader]]
