from dataclasses import replace

import numpy as np
import pytest

from qprune.engine import threads
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.run.folds import folds
from qprune.engine.scoring.problem import Problem
from qprune.engine.summary import summarise
from qprune.engine.tasks import TASKS
from tests.libraries import make_library
from tests.runs import resolved


def build(library, fold, threads=1, **spec):
    spec = resolved(library, **spec)
    whole = Problem(library, summarise(library, threads), spec, threads=threads)
    trainings = [training for training, _ in folds(make_library(rows=library.rows), 0)]
    return FoldBuilder(whole, trainings, None).step(fold), trainings[fold]


@pytest.mark.parametrize(
    ("task", "metric"), [*((task, TASKS[task].loss) for task in TASKS), ("binary", "accuracy")]
)
def test_a_fold_is_what_an_upload_of_its_rows_would_be(task, metric, monkeypatch):
    monkeypatch.setattr(threads, "VALUES_A_SHARE", 1)
    library = make_library(task, rows=100, weights=np.random.default_rng(0).exponential(size=100))
    fold, rows = build(library, 2, threads=4, metric=metric)
    upload = library.take(rows)
    assert np.array_equal(fold.predictions, upload.predictions)
    assert fold.summary == build(library, 2, metric=metric)[0].summary
    assert fold.upload_scores.keys() == {metric, TASKS[task].loss}
    for name, ours in fold.upload_scores.items():
        assert ours == pytest.approx([m.scores[name] for m in summarise(upload).models], rel=1e-12)


def test_folds_of_unequal_size_follow_each_other_in_the_same_room():
    library = make_library(rows=100)
    trainings = [np.arange(30), np.arange(10, 100), np.arange(0, 100, 2)]
    builder = FoldBuilder(Problem(library, summarise(library), resolved(library)), trainings, None)
    for fold, rows in enumerate(trainings):
        assert np.array_equal(builder.step(fold).predictions, library.predictions[:, rows])


@pytest.mark.parametrize("task", TASKS)
def test_held_out_labels_do_not_move_a_folds_scores_by_a_bit(task):
    library = make_library(task, rows=100)
    fold, rows = build(library, 2)
    labels = library.labels[::-1].copy()
    labels[rows] = library.labels[rows]
    assert (labels != library.labels).any()
    assert build(replace(library, labels=labels), 2)[0].summary == fold.summary
