"""`effective_voting`: a vote among the best model and those not significantly worse."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from qprune.engine.arrays import Floats, Ints
from qprune.engine.checkpoint import State
from qprune.engine.combiners.scorer import Scorer
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.params import EffectiveVotingParams


def deal_folds(library: Library, count: int, seed: int) -> list[Ints]:
    """The rows that have weight, shuffled and dealt out: by group, or else class by class."""
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(library.row_weights)
    if library.groups is not None:
        groups, codes = np.unique(library.groups[rows], return_inverse=True)
        turns = random.permutation(len(groups))[codes]
    else:
        rows = random.permutation(rows)
        if library.classes:
            rows = rows[library.labels[rows].argsort(kind="stable")]
        turns = np.arange(len(rows))
    return [np.sort(rows[turns % count == fold]) for fold in range(min(count, turns.max() + 1))]


def significantly_worse(shortfalls: Floats, significance: float) -> bool:
    """A two-sided paired t-test on how far a model falls short of the best in each fold."""
    shortfalls = shortfalls[np.isfinite(shortfalls)]
    folds = len(shortfalls)
    if folds < 2:
        return False
    critical = -stdtrit(folds - 1, significance / 2)
    return bool(shortfalls.mean() > critical * shortfalls.std(ddof=1) / np.sqrt(folds))


class EffectiveVoting(BaselineMethod):
    """A step scores one model on all rows and on each fold."""

    def __init__(
        self, problem: Problem, params: EffectiveVotingParams, state: State | None
    ) -> None:
        self._significance = params.significance
        self._models = tuple(sorted(problem.limits.include + problem.limits.pool))
        # With `scale_series`, the measure's weights are not the library's.
        truth = replace(problem.library, weights=problem.measure.weights)
        folds = deal_folds(problem.library, params.folds, problem.spec.seed)
        self._folds = [(rows, Measure(truth.labelled(rows), problem.metric.name)) for rows in folds]
        super().__init__(problem, state, scores=np.zeros((len(self._models), 1 + len(folds))))

    def _compute(self) -> float:
        whole, p = self._problem.measure, self._problem.own_predictions(self._models[self._steps])
        scores = np.array([whole.score(p), *(fold.score(p[rows]) for rows, fold in self._folds)])
        self._work["scores"][self._steps] = scores if whole.metric.higher_is_better else -scores
        return (self._steps + 1) / len(self._models)

    def _answer(self) -> Recipe:
        overall, by_fold = self._work["scores"][:, 0], self._work["scores"][:, 1:]
        ranking = np.argsort(-overall, kind="stable")
        members, included = self._limits.include, set(self._limits.include)
        for i in ranking:
            worse = significantly_worse(by_fold[ranking[0]] - by_fold[i], self._significance)
            joined = (*members, self._models[i])
            if not worse and self._models[i] not in included and self._limits.allow(joined):
                members = joined
        combiner = "vote" if self._problem.task.has_classes else "mean"
        return Scorer(self._problem, combiner).recipe(tuple(sorted(members)))
