import numpy as np
import pytest

from qprune.engine.combiners.scorer import make_scorer
from qprune.engine.recipe.combiners import COMBINERS, Combiner
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import summarise
from tests.libraries import make_library
from tests.runs import apply, resolved


def test_a_row_with_only_a_formula_is_enough_to_search_with_a_new_combiner(monkeypatch):
    median = Combiner(lambda recipe, weights, columns: np.median(list(columns), axis=0))
    monkeypatch.setitem(COMBINERS, "median", median)
    library = make_library("regression")
    problem = Problem(library, summarise(library), resolved(library, metric="r2"))
    scorer = make_scorer(problem, "median")
    expected = np.median(library.predictions[[0, 2, 5]], axis=0)
    assert apply(scorer.recipe((0, 2, 5)), library) == pytest.approx(expected)
    assert scorer.merit((0, 2, 5)) == pytest.approx(
        1 - np.mean((expected - library.labels) ** 2) / library.labels.var()
    )
