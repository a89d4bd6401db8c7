import numpy as np
import pytest

from qprune.engine.tasks import TASKS
from tests.libraries import make_library

each_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


@each_task
def test_a_library_has_the_shape_and_the_classes_that_its_task_states(task):
    library = make_library(task.name)
    assert task.allows(len(library.classes))
    assert library.predictions.shape[2:] == task.row_shape(
        len(library.classes or library.quantiles)
    )


@each_task
def test_the_link_and_its_inverse_give_the_predictions_back(task):
    p = task.normalise(make_library(task.name, decimals=6).predictions[0])
    assert task.from_link(task.to_link(p, 1e-12)) == pytest.approx(p)


@each_task
def test_a_perfect_model_decides_on_the_labels(task):
    library = make_library(task.name)
    perfect = task.targets(library.labels, len(library.classes))
    assert (library.labels == task.decide(perfect).T).all()


def test_a_last_axis_is_made_to_sum_to_one_only_where_the_task_says_so():
    total = np.array([[1.0, 2.0, 5.0]])
    assert TASKS["multiclass"].normalise(total, 2).tolist() == [[0.125, 0.25, 0.625]]
    assert TASKS["regression"].normalise(total, 2).tolist() == [[0.5, 1.0, 2.5]]
