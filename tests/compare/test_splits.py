"""Selection rows and test rows."""

import numpy as np
import pytest

from qprune.compare.splits import holdout_split
from qprune.errors import InputError
from tests.libraries import make_library

ROWS = np.arange(200)


def test_each_class_is_shared_out_and_a_rare_one_reaches_both_sides():
    library = make_library("multiclass", labels=np.repeat([0, 1, 2], [148, 50, 2]))
    selection, test = holdout_split(library, 0.2, None, 0)
    assert sorted([*selection, *test]) == list(ROWS)
    assert np.bincount(library.labels[test]).tolist() == [30, 10, 1]
    assert list(test) == list(holdout_split(library, 0.2, None, 0)[1])
    assert list(test) != list(holdout_split(library, 0.2, None, 1)[1])


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("times", [None, ROWS[::-1] // 7])
@pytest.mark.parametrize("groups", [ROWS // 9, ROWS % 10])
def test_no_group_is_on_both_sides_and_the_test_comes_later(task, times, groups):
    selection, test = holdout_split(make_library(task, groups=groups, times=times), 0.5, None, 0)
    assert set(groups[selection]).isdisjoint(groups[test])
    assert min(len(selection), len(test)) >= 45
    assert times is None or times[selection].max() < times[test].min()


def test_first_rows_select_and_weightless_rows_are_left_out():
    selection, test = holdout_split(make_library(weights=ROWS % 2 * 1.0), 0.5, 60, 0)
    assert (list(selection), list(test)) == (list(range(1, 60, 2)), list(range(61, 200, 2)))


@pytest.mark.parametrize(
    ("fields", "first", "message"),
    [
        ({}, 200, "there are 200 rows"),
        ({"labels": ROWS // 100}, 100, "every selection row is of class 'no'"),
        ({"groups": ROWS * 0}, None, "more rows or groups"),
        ({"times": ROWS * 0}, None, "more times"),
    ],
)
def test_a_useless_split_is_refused(fields, first, message):
    with pytest.raises(InputError, match=message):
        holdout_split(make_library(**fields), 0.5, first, 0)


def test_forecasts_keep_every_series_and_select_on_targets_known_at_the_cut():
    times = ROWS // 10
    library = make_library("quantile", groups=ROWS % 5, times=times, known_at=times + 1 + ROWS % 2)
    selection, test = holdout_split(library, 0.5, None, 0)
    assert list(test) == list(range(100, 200))
    assert list(selection) == [*range(90), *range(90, 100, 2)]
