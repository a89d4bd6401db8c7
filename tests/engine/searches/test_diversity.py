import numpy as np
import pytest

from qprune.engine.searches.lattice import diversity
from tests.libraries import make_library

MEASURES = ["cosine", "correlation", "euclidean", "yule", "kappa"]


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("cosine", 1 - 0.5 / 1.25),  # the product is 0.5, and each squared length 1.25
        ("correlation", 1.5),  # centred: (0.5, 0, −0.5) and (−0.5, 0.5, 0)
        ("euclidean", 1.5**0.5),
    ],
)
def test_a_measure_of_the_values(measure, expected):
    one, other = np.array([1, 0.5, 0]), np.array([0, 1, 0.5])
    assert diversity(measure, make_library(rows=3), one, other) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [("yule", 1 - (12 - 2) / (12 + 2)), ("kappa", 1 - 2 * (12 - 2) / (6 * 4 + 5 * 5))],
)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_measure_of_the_errors(task, measure, expected):
    # Row weights stand for a = 4 both right, b = 2, c = 1 and d = 3 both wrong.
    library = make_library(task, rows=4, labels=np.ones(4, int), weights=np.array([4.0, 2, 1, 3]))
    one, other = np.array([0.9, 0.9, 0.2, 0.2]), np.array([0.8, 0.1, 0.8, 0.1])
    if task == "multiclass":
        one, other = (np.column_stack([1 - p, p, 0 * p]) for p in (one, other))
    assert diversity(measure, library, one, other) == pytest.approx(expected)


@pytest.mark.parametrize("measure", MEASURES)
def test_an_undefined_measure_is_no_diversity(measure):
    library = make_library(rows=3, labels=np.zeros(3, int))
    assert diversity(measure, library, np.zeros(3), np.zeros(3)) == 0
