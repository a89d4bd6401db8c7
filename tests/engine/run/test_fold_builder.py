from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.journal import Journal, complete
from qprune.engine.run import fold_builder
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.scoring.folds import folds
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.reference import fit_references
from qprune.engine.searches.search import start_search
from qprune.engine.summary import summarise
from qprune.engine.tasks import TASKS
from tests.libraries import make_library
from tests.runs import resolved


def build(library, fold, threads=1, **spec):
    spec = resolved(library, **spec)
    whole = Problem(library, summarise(library, threads), spec, threads=threads)
    trainings = [training for training, _ in folds(make_library(rows=library.rows), 0)]
    return complete(FoldBuilder(whole, trainings, None, None).start(fold, None))[0], trainings[fold]


@pytest.mark.parametrize(
    ("task", "metric"), [*((task, TASKS[task].loss) for task in TASKS), ("binary", "accuracy")]
)
def test_a_fold_is_what_an_upload_of_its_rows_would_be(task, metric, monkeypatch):
    monkeypatch.setattr(fold_builder, "_VALUES_A_STEP", 1)
    library = make_library(task, rows=100, weights=np.random.default_rng(0).exponential(size=100))
    fold, rows = build(library, 2, threads=4, metric=metric)
    upload = library.take(rows)
    assert np.array_equal(fold.predictions, upload.predictions)
    assert fold.summary == build(library, 2, metric=metric)[0].summary
    assert fold.upload_scores.keys() == {metric, TASKS[task].loss}
    for name, ours in fold.upload_scores.items():
        assert ours == pytest.approx([m.scores[name] for m in summarise(upload).models], rel=1e-12)


def shared_fold(library, **spec):
    """The search on all rows, and a fold's problem and search."""
    whole = Problem(library, summarise(library), resolved(library, **spec))
    search = start_search(whole, None)
    search.advance(np.inf)
    trainings = [training for training, _ in folds(library, 0)]
    return search, *complete(FoldBuilder(whole, trainings, search, None).start(2, None))


@pytest.mark.parametrize("rows", [60, 2000])
@pytest.mark.parametrize(
    ("task", "metric"), [*((task, None) for task in TASKS), ("regression", "mae")]
)
def test_a_fold_of_auto_reaches_the_optimum_of_its_own_rows(task, metric, rows, monkeypatch):
    weights = np.random.default_rng(0).integers(0, 4, rows).astype(float)
    library = make_library(task, 20, rows, weights=weights, groups=np.arange(rows) // 3)
    whole, problem, fold = shared_fold(library, metric=metric)
    assert np.shares_memory(problem.predictions, library.predictions)
    assert len(set(problem.library.labels[problem.library.weights == 0])) == 1
    warm = fold.guide.reference
    monkeypatch.setattr("qprune.engine.searches.auto.newton.TOLERANCE", 1e-8)
    blend = warm.blend._replace(weights=np.full((1, 20), 1 / 20))
    is_squared = task == "regression" and not metric  # only a fold rescales its ridge
    origin = replace(warm, blend=blend) if is_squared else None
    own = warm.row_weights[None], warm.own_losses[None]
    (cold,) = complete(fit_references(warm.features, *own, Journal(), origin))
    start, end = (r.blend.weights - cold.blend.weights for r in (whole.guide.reference, warm))
    assert np.linalg.norm(end) < 0.1 * np.linalg.norm(start)


def test_a_forward_fold_holds_no_later_row():
    library = make_library(times=np.arange(200))
    assert shared_fold(library)[1].library.rows == len(folds(library, 0)[2][0])


@pytest.mark.parametrize("task", TASKS)
def test_held_out_labels_do_not_move_a_folds_scores_by_a_bit(task):
    library = make_library(task, rows=100)
    fold, rows = build(library, 2)
    labels = library.labels[::-1].copy()
    labels[rows] = library.labels[rows]
    assert (labels != library.labels).any()
    assert build(replace(library, labels=labels), 2)[0].summary == fold.summary


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_held_out_labels_barely_move_a_fold_of_auto(task):
    library = make_library(task, 20, 500, groups=np.arange(500))
    trainings = [training for training, _ in folds(library, 0)]
    labels = library.labels[::-1].copy()
    labels[trainings[2]] = library.labels[trainings[2]]
    weights = []
    for own in library, replace(library, labels=labels):
        whole = Problem(own, summarise(own), resolved(own))
        search = start_search(whole, None)
        search.advance(np.inf)
        fold = complete(FoldBuilder(whole, trainings, search, None).start(2, None))[1]
        weights.append([s.guide.reference.blend.weights[0] for s in (search, fold)])
    of_whole, of_fold = np.linalg.norm(np.subtract(*weights), axis=1)
    assert of_fold < 0.1 * of_whole
