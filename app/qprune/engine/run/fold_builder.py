"""Each fold's problem and search, made in steps so that it can be interrupted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints, stored
from qprune.engine.checkpoint import State
from qprune.engine.journal import Journal, Work
from qprune.engine.library import Library
from qprune.engine.run.scaling import for_search, scaled, unscaled
from qprune.engine.run.single_models import CEILING
from qprune.engine.scoring.problem import Problem
from qprune.engine.scoring.rank_metrics import roc_auc_ceilings
from qprune.engine.searches.auto.guide import Guide
from qprune.engine.searches.auto.search import Auto
from qprune.engine.searches.search import Search, start_search
from qprune.engine.spec.metrics import METRICS, roc_auc
from qprune.engine.spec.params import AutoParams
from qprune.engine.summary import Summary, from_means, row_means, summarise

_VALUES_A_STEP = 2**23


class FoldSummary(Summary):
    """Its models have no scores, so that all the folds can share them."""

    scores: dict[str, list[float]]

    def scores_by_metric(self) -> Mapping[str, Sequence[float]]:
        return self.scores


class FoldBuilder:
    """`trainings` are each fold's rows, and `search` is the finished one on all rows.

    A fold of `auto` is a vector of row weights on that search's matrix, and starts from its fit.
    Any other fold selects from scratch on a copy of its rows. So do forward folds and scaled
    series, where later or held-out rows would set the units of the shared matrix. So does a
    library with gaps, which a fold must rank and fill by its own rows.
    """

    def __init__(
        self, whole: Problem, trainings: Sequence[Ints], search: Search | None, state: State | None
    ) -> None:
        can_share = whole.library.times is None and not whole.spec.scale_series
        can_share &= not whole.summary.has_gaps
        self._auto = search if can_share and isinstance(search, Auto) else None
        self._whole = whole = unscaled(whole)  # its scales come from the held-out labels too
        self._trainings, self.journal = trainings, Journal(state, whole.threads)
        self._metrics = list(whole.upload_scores)
        if not whole.measure.metric.counts_rows_right:  # then nothing reads more than the loss
            self._metrics = [whole.upload_metric]
        if whole.task.has_threshold and whole.measure.metric.area is roc_auc:
            self._metrics.append(CEILING)
        self._models = [model.model_copy(update={"scores": {}}) for model in whole.summary.models]
        step, models = _VALUES_A_STEP // stored(whole.predictions)[0].size + 1, len(self._models)
        self._groups = [slice(first, first + step) for first in range(0, models, step)]
        self._scores: Floats | None = None
        """[metrics, folds, models]: those that an upload of each fold's rows would get."""
        self._guides: dict[int, Guide] = {}

    def start(self, fold: int, state: State | None) -> Work[tuple[Problem, Search]]:
        """The fold's problem, and its search from this state."""
        if self._scores is None and not self._whole.summary.has_gaps:
            self._scores = yield from self.journal.total(self._score, len(self._groups))
        if self._auto is None:
            problem = self._problem(fold, (yield from self._copied(fold)))
            return problem, start_search(for_search(problem), state)
        assert self._scores is not None
        if not self._guides:
            metric, whole = self._whole.upload_metric, self._whole.fitting_weights
            own = np.asarray(METRICS[metric].loss(self._scores[self._metrics.index(metric)]))
            weights = np.zeros((len(self._trainings), len(whole)), np.float32)
            for of_fold, rows in zip(weights, self._trainings, strict=True):
                of_fold[rows] = whole[rows]
            guides = yield from self._auto.fold_guides(weights, own, self.journal)
            self._guides = dict(enumerate(guides))
        problem = self._problem(fold, self._weighted(fold))
        params = AutoParams(**problem.spec.params)
        if problem.spec.max_cost is None and problem.spec.max_members is None:
            # Only limits make much exploring pay, so the folds share one search's episodes.
            share = math.ceil(params.episodes / len(self._trainings))
            params = params.model_copy(update={"episodes": share})
        return problem, Auto(problem, params, state, self._guides.pop(fold))

    def _score(self, group: int) -> Floats:
        """The scores of a group of models, and zeros for the others."""
        models, accuracy = range(len(self._models)), "accuracy" in self._metrics
        some = models[self._groups[group]]
        own = from_means(row_means(self._whole.library, some, self._trainings, accuracy=accuracy))
        if CEILING in self._metrics:
            p, measure = self._whole.predictions[self._groups[group]], self._whole.measure
            own[CEILING] = roc_auc_ceilings(p, measure.labels, measure.weights, self._trainings).T
        scores = np.zeros((len(self._metrics), len(self._trainings), len(models)))
        scores[..., self._groups[group]] = [own[name].T for name in self._metrics]
        return scores

    def _weighted(self, fold: int) -> Library:
        """All the rows. Those that are held out have no weight, and not their own labels."""
        library, rows = self._whole.library, self._trainings[fold]
        weights, labels = np.zeros(library.rows), np.full(library.rows, library.labels[rows[0]])
        weights[rows], labels[rows] = library.row_weights[rows], library.labels[rows]
        return replace(library, weights=weights, labels=labels)

    def _copied(self, fold: int) -> Work[Library]:
        library, rows = self._whole.library, self._trainings[fold]
        source = stored(self._whole.predictions)
        copy = np.empty((len(source), len(rows), *source.shape[2:]), source.dtype)
        for group in self._groups:
            if group.start:
                yield
            source[group].take(rows, 1, copy[group], "clip")
        return replace(library.labelled(rows), predictions=library.holding(copy).predictions)

    def _problem(self, fold: int, library: Library) -> Problem:
        whole = self._whole
        if self._scores is None:
            summary = summarise(library, whole.threads)
        else:
            own = {"rows": library.rows, "models": self._models}
            scores = dict(zip(self._metrics, self._scores[:, fold].tolist(), strict=True))
            summary = FoldSummary(**dict(whole.summary) | own, scores=scores)
        # These rows may have chosen the incumbent, so a fold selects without it.
        spec = whole.spec.model_copy(update={"incumbent": None})
        return scaled(Problem(library, summary, spec, whole.max_states, whole.threads))
