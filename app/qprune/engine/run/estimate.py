"""The estimate: what to expect on new rows, from repeating the whole selection in folds."""

import time
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from qprune.engine.arrays import Floats, Ints
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.results import Estimate
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.run.folds import clusters, folds
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.search import Search, start_search
from qprune.engine.spec.params import AutoParams

FEWEST_ROWS = 50
_RESAMPLES = 200


class HeldOutEstimate:
    """Advances through the folds and then through a paired bootstrap.

    It pools the held-out predictions of three: the ensemble, the baseline, and the model that is
    best on all rows. The folds can choose the wrong single model, so `better` must beat that too.
    """

    def __init__(self, problem: Problem, leader: int, state: State | None) -> None:
        self._problem, self._leader = problem, leader
        enough = np.count_nonzero(problem.library.row_weights) >= FEWEST_ROWS
        self._folds = folds(problem.library, problem.spec.seed) if enough else []
        self._held = np.concatenate([np.empty(0, np.int64), *(held for _, held in self._folds)])
        self._builder: FoldBuilder | None = None
        self._search: Search | None = None
        self._saved: State = state or {}
        self._fold: int = self._saved.get("fold", 0)
        self._resampled: list[list[float]] = self._saved.get("resampled", [])
        shape = (3 if problem.spec.baseline is None else 2, *problem.predictions.shape[1:])
        self._pooled: Floats = self._saved.get("pooled", np.zeros(shape))
        self._clusters = clusters(problem.library, self._held) if self._folds else self._held
        # The first period is never held out, and may have all the rows of a rare class.
        classes = len(np.unique(problem.library.labels[self._held]))
        self._possible = bool(self._clusters.any()) and (classes > 1 or not problem.library.classes)

    @property
    def folds_done(self) -> int:
        return self._fold

    @property
    def done(self) -> bool:
        return not self._possible or len(self._resampled) == _RESAMPLES

    def advance(self, deadline: float) -> None:
        while not self.done:
            if self._fold < len(self._folds):
                self._advance_fold(deadline)
            else:
                random = np.random.default_rng([self._problem.spec.seed, len(self._resampled)])
                count = int(self._clusters.max()) + 1
                draws = np.bincount(random.integers(count, size=count), minlength=count)
                self._resampled.append(self._scores(self._held.repeat(draws[self._clusters])))
            if time.perf_counter() >= deadline:
                return

    def _advance_fold(self, deadline: float) -> None:
        whole, (training, held) = self._problem, self._folds[self._fold]
        if self._search is None:
            if self._builder is None:
                self._builder = FoldBuilder(whole, training, self._saved.pop("upload_scores", None))
            if (part := self._builder.step()) is None:
                return
            self._part = part
            self._singles = SingleModelScores(self._part, self._saved.pop("scores", None))
            self._search = start_search(self._part, self._saved.pop("search", None))
        if self._search.stop_reason is None:
            self._search.advance(deadline)
        elif whole.spec.baseline is None and not self._singles.done:
            self._singles.advance(deadline)
        else:
            for pooled, recipe in zip(self._pooled, self._recipes(self._search), strict=True):
                pooled[held] = self._predict(recipe, held)
            self._fold, self._builder, self._search = self._fold + 1, None, None
            del self._part, self._singles  # they hold a copy of most of the library

    def _recipes(self, search: Search) -> list[Recipe]:
        part, baseline, best = self._part, self._problem.spec.baseline, search.best
        assert best is not None
        ensemble = part.assess(search.recipe(best.members))[0]
        if isinstance(baseline, Recipe):
            return [ensemble, baseline]
        if baseline is None:
            singles: tuple[int, ...] = self._singles.leader, self._leader
        else:
            singles = part.limits.find("baseline", [baseline])
        return [ensemble, *(part.assess(part.recipe("mean", (m,), [1]))[0] for m in singles)]

    def _predict(self, recipe: Recipe, rows: Ints) -> Floats:
        columns = self._problem.columns
        combined = recipe.combine({m.model: columns[m.model][rows] for m in recipe.members})
        measure = self._problem.measure
        # Accuracy tunes no threshold, but a baseline may come with one.
        by_own_cut = measure.metric.counts_rows_right and measure.task.has_threshold
        if measure.tunes_threshold or by_own_cut:
            return recipe.is_positive(combined).astype(np.float64)
        return combined

    def _scores(self, rows: Ints) -> list[float]:
        library = self._problem.library
        weights = None if library.weights is None else library.weights[rows]
        labelled = replace(library, labels=library.labels[rows], weights=weights)
        measure = Measure(labelled, self._problem.measure.metric.name)
        score = measure.score_decisions if measure.tunes_threshold else measure.score
        return [score(pooled[rows]) for pooled in self._pooled]

    def estimate(self) -> Estimate | None:
        """None unless it is done, and had enough rows, groups and classes."""
        if not (self._possible and self.done):
            return None
        spec, metric = self._problem.spec, self._problem.measure.metric
        scores, resampled = np.array(self._scores(self._held)), np.array(self._resampled)
        gains = metric.gain(scores[0], scores[1:])
        others = int(self._clusters.max())
        spread = (resampled[:, :1] - resampled[:, 1:]).std(0, ddof=1) * np.sqrt(1 + 1 / others)
        # Luck flatters the model that leads on all rows, so beating it needs less certainty.
        reach = stdtrit(others, [0.975, 0.9][: len(spread)]) * spread

        # Pruning gives up about one price by design, which is no reason to say `worse`.
        price = spec.params.get("price", AutoParams().price)
        loss, of_constant = metric.loss(scores[1]), metric.loss(self._problem.measure.empty_score)
        margin = price * max(loss, 0.01 * of_constant)
        verdict: Literal["better", "unclear", "worse"] = "unclear"
        if (gains - reach > 1e-12 * abs(scores[1])).all():
            verdict = "better"
        elif gains[0] + reach[0] < -margin - 1e-12:
            verdict = "worse"
        return Estimate(
            score=scores[0],
            baseline="recipe"
            if isinstance(spec.baseline, Recipe)
            else spec.baseline or "best_single",
            baseline_score=scores[1],
            interval=(gains[0] - reach[0], gains[0] + reach[0]),
            verdict=verdict,
        )

    def state(self) -> State:
        state = {**self._saved, "fold": self._fold, "pooled": self._pooled}
        if self._builder is not None:
            state["upload_scores"] = self._builder.scores
        if self._search is not None:
            state |= {"search": self._search.state(), "scores": self._singles.scores}
        return {**state, "resampled": self._resampled}
