"""The estimate: what to expect on new rows, from repeating the whole selection in folds."""

import math
import time
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Ints, OneHot, Predictions, row_blocks
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.results import Achieved, Estimate
from qprune.engine.run.coverage import HeldOutCoverage
from qprune.engine.run.fold_builder import FoldBuilder
from qprune.engine.run.scaling import ScaledProblem, for_search, measure_on, unscaled
from qprune.engine.run.series import SeriesScores
from qprune.engine.run.single_models import SingleModelScores
from qprune.engine.run.verdict import Comparison, Contender, contenders
from qprune.engine.scoring.decisions import achieved
from qprune.engine.scoring.folds import clusterings, folds
from qprune.engine.scoring.incumbent import find_incumbent
from qprune.engine.scoring.measure import Measure
from qprune.engine.scoring.problem import Problem
from qprune.engine.scoring.resampling import (
    Resampler,
    draw_double_or_nothing,
    draw_with_replacement,
    is_large_sample,
    resampler,
)
from qprune.engine.searches.auto.journal import Work
from qprune.engine.searches.search import Search, start_search
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise

FEWEST_ROWS = 50
_RESAMPLES = 200
_COUNTS_A_STEP = 2**17


class WithoutGaps(NamedTuple):
    """The ensemble against the baseline's model, on the held-out rows that this model has."""

    model: str
    absence: float
    score: float
    model_score: float


class HeldOutEstimate:
    """Pools each contender's held-out predictions fold by fold, then makes a paired bootstrap.

    `found` is the recipe of the `search`, and `leader` the best single model, all on all rows.
    """

    def __init__(
        self, problem: Problem, search: Search, found: Recipe, leader: int, state: State | None
    ) -> None:
        self._problem, self._found, self._leader = problem, found, leader
        library, spec = problem.library, problem.spec
        enough = np.count_nonzero(library.row_weights) >= FEWEST_ROWS
        self._folds = folds(library, spec.seed) if enough else []
        self._held = np.concatenate([np.empty(0, np.int64), *(held for _, held in self._folds)])
        self._search: Search | None = None
        self._saved: State = state or {}
        trainings = [training for training, _ in self._folds]
        self._builder = FoldBuilder(problem, trainings, search, self._saved.pop("folds", None))
        self._training: Problem
        self._starting: Work[tuple[Problem, Search]] | None = None
        self._fold: int = self._saved.get("fold", 0)
        self._resampled: list[list[float]] = self._saved.get("resampled", [])
        self._contenders = contenders(spec)
        incumbent = find_incumbent(problem)
        self._is_kept = incumbent is not None and found == incumbent.recipe
        keeps_weights = incumbent is not None and incumbent.predicts_as(found)
        self._answer: Contender = "returned" if keeps_weights else "ensemble"
        """The folds select afresh, so they say nothing of an incumbent's decisions or costs."""
        self._pooled: Array = self._saved.get("pooled", _pool(problem, len(self._contenders)))
        shape = (len(self._contenders), library.rows if spec.operating_point else 0)
        self._decisions: Ints = self._saved.get("decisions", np.zeros(shape, np.int32))
        self._clusterings = clusterings(library, self._held) if self._folds else []
        self._units = [int(codes.max()) + 1 for codes in self._clusterings]
        # The first period is never held out, and may have all the rows of a rare class.
        classes = len(np.unique(library.labels[self._held]))
        self._possible = bool(self._clusterings) and (classes > 1 or not library.classes)
        saved = self._saved.pop("series", None)
        self._series = SeriesScores(problem, self._held, len(self._contenders), saved)

    @property
    def obstacle(self) -> str:
        """Why there is no estimate, if it is done without one."""
        library = self._problem.library
        times = 0 if library.times is None else len(np.unique(library.times))
        enough = np.count_nonzero(library.row_weights) >= FEWEST_ROWS
        if enough and library.known_at is not None and not self._folds:
            return (
                "no target was known yet at a later cutoff that could be held out, so the folds "
                "have nothing to train on. Send more cutoffs, or cutoffs that are further apart"
            )
        units = "times" if 0 < times < 3 or (times and library.groups is None) else "groups"
        classes = " and two classes" if library.classes else ""
        return (
            f"it needs at least {FEWEST_ROWS} rows, and the held-out rows need at least two "
            f"{units}{classes}"
        )

    @property
    def folds_done(self) -> int:
        return self._fold

    @property
    def done(self) -> bool:
        resampled = len(self._resampled) == _RESAMPLES * len(self._clusterings)
        return not self._possible or (resampled and self._series.done)

    def advance(self, deadline: float) -> None:
        while not self.done:
            if self._fold < len(self._folds):
                self._advance_fold(deadline)
            elif not self._series.done:
                self._series.advance(self._pooled, deadline)
            else:
                self._resample()
            if time.perf_counter() >= deadline:
                return

    def _advance_fold(self, deadline: float) -> None:
        held = self._folds[self._fold][1]
        if self._search is None:
            self._starting = self._starting or self._builder.start(
                self._fold, self._saved.get("search")
            )
            try:
                next(self._starting)
                return
            except StopIteration as started:
                (self._training, self._search), self._starting = started.value, None
            self._saved.pop("search", None)
            scores = self._saved.pop("scores", None)
            self._singles = SingleModelScores(self._training, scores)
        if self._search.stop_reason is None:
            self._search.advance(deadline)
        elif "single" in self._contenders and not self._singles.done:
            self._singles.advance(deadline)
        else:
            for position, contender in enumerate(self._contenders):
                self._predict(position, self._recipe(contender), held)
            self._fold, self._search = self._fold + 1, None
            del self._training, self._singles  # they hold a copy of most of the library

    def _recipe(self, contender: Contender) -> Recipe:
        """A contender as it is made from the present fold's training rows."""
        fold, search, baseline = self._training, self._search, self._problem.spec.baseline
        if contender == "single":
            return _alone(fold, self._singles.leader)
        if contender == "leader":
            return _alone(fold, self._leader)
        if contender == "returned":
            is_retuned = self._answer == "returned" and not self._is_kept
            return fold.tuned(self._found) if is_retuned else self._found
        if contender == "members_refitted":
            return refitted(fold, self._found)
        if contender == "ensemble":
            # What the folds gain by combining or recalibrating is no credit to a lone model.
            if self._lone_model == self._leader:
                return self._recipe("single")
            if self._lone_model is not None:
                return _alone(fold, self._lone_model)
            assert search is not None
            assert search.best is not None
            return fold.tuned(search.recipe(search.best.members))
        if isinstance(baseline, str):
            return _alone(fold, *fold.limits.find("baseline", [baseline]))
        assert baseline is not None
        if baseline == self._found and "baseline_refitted" in self._contenders:
            return self._recipe("ensemble")
        return baseline if contender == "baseline" else refitted(fold, baseline)

    @cached_property
    def _lone_model(self) -> int | None:
        """The model that the search's recipe passes on unchanged, if it is no more than that."""
        problem, members = self._problem, self._found.members
        if len(members) > 1 or self._found.stand_ins:
            return None
        (model,) = problem.limits.find("members", [members[0].model])
        alone, change, largest = problem.recipe("mean", (model,), [1.0]), 0.0, 0.0
        for rows in row_blocks(problem.predictions.shape[1:]):
            own = problem.combine(alone, rows)
            change = max(change, np.abs(problem.combine(self._found, rows) - own).max())
            largest = max(largest, np.abs(own).max())
        return model if change <= 1e-9 * largest else None

    def _predict(self, position: int, recipe: Recipe, rows: Ints) -> None:
        problem = self._problem
        if problem.scores_codes:
            self._pooled[position, rows] = decisions = problem.decisions(recipe, rows)
        else:
            combined = problem.combine(recipe, rows)
            self._pooled[position, rows] = problem.measure.as_deployed(recipe, combined)
            decisions = recipe.decisions(combined)
        if problem.spec.operating_point:
            self._decisions[position, rows] = decisions

    def _resample(self) -> None:
        """Score every contender in some more bootstrap samples."""
        random = np.random.default_rng([self._problem.spec.seed, len(self._resampled)])
        way, made = divmod(len(self._resampled), _RESAMPLES)
        units, library = self._units[way], self._problem.library
        if self._is_large:
            samples = min(_RESAMPLES - made, _COUNTS_A_STEP // self._pooled[0].size + 1)
            counts = draw_double_or_nothing(random, units, samples)
        else:
            counts = draw_with_replacement(random, units)
        if library.groups is not None or library.times is not None:
            counts = counts.take(self._clusterings[way], 1)
        scores = {score: score(counts) for score in set(self._resamplers)}
        self._resampled += np.transpose([scores[score] for score in self._resamplers]).tolist()

    @cached_property
    def _is_large(self) -> bool:
        return all(is_large_sample(self._measure, codes) for codes in self._clusterings)

    @cached_property
    def _resamplers(self) -> list[Resampler]:
        """For each contender. Those that predict alike share one."""
        held = [pooled[self._held] for pooled in self._pooled]
        resamplers: list[Resampler] = []
        for own in held:
            first = next(i for i, other in enumerate(held) if other is own or (other == own).all())
            if first < len(resamplers):
                resamplers.append(resamplers[first])
            else:
                deployed = self._deployed(own)
                resamplers.append(resampler(self._measure, deployed, is_large=self._is_large))
        return resamplers

    @cached_property
    def _measure(self) -> Measure:
        return measure_on(self._problem, self._held)

    def _deployed(self, pooled: Array) -> Predictions:
        problem = self._problem
        return OneHot(pooled, len(problem.library.classes)) if problem.scores_codes else pooled

    @cached_property
    def comparison(self) -> Comparison | None:
        """Once it is done: None if it had too few rows, groups or classes."""
        assert self.done
        if not self._possible:
            return None
        scores = [self._measure.score_deployed(self._deployed(p[self._held])) for p in self._pooled]
        figures = scores, self._resampled, self._units, self._achieved()
        return Comparison(self._problem, self._leader, *figures, self._answer)

    def _achieved(self) -> list[Achieved]:
        library, point = self._problem.library, self._problem.spec.operating_point
        if not point:
            return []
        rows = replace(library, predictions=library.predictions[:0]).take(self._held)
        return [achieved(point, decisions[self._held], rows) for decisions in self._decisions]

    @cached_property
    def coverage(self) -> HeldOutCoverage | None:
        """Once it is done: of the answer that the job returns, if that has quantiles."""
        problem, comparison, held = unscaled(self._problem), self.comparison, self._held
        if comparison is None or not problem.task.has_levels:
            return None
        if comparison.falls_back:
            quantiles = problem.own_predictions(self._leader)
        else:
            quantiles = self._pooled[comparison.positions[self._answer]]
        return HeldOutCoverage(problem.library, held, quantiles[held], self._clusterings)

    def without_gaps(self) -> WithoutGaps | None:
        """Once it is done: None unless the baseline is one model that lacks held-out rows."""
        library, baseline = self._problem.library, self._problem.spec.baseline
        comparison, held = self.comparison, self._held
        if library.present is None or isinstance(baseline, Recipe):
            return None
        model = self._leader if baseline is None else library.models.index(baseline)
        rows = held[library.present[model, held]]
        can_score = len(np.unique(library.labels[rows[library.row_weights[rows] > 0]])) > 1
        if not (comparison and can_score) or comparison.falls_back or len(rows) == len(held):
            return None
        sides: list[Contender] = ["ensemble", "leader" if baseline is None else "baseline"]
        pooled = (self._deployed(self._pooled[comparison.positions[s], rows]) for s in sides)
        scores = map(measure_on(self._problem, rows).score_deployed, pooled)
        return WithoutGaps(library.models[model], 1 - len(rows) / len(held), *scores)

    def estimate(self) -> Estimate | None:
        """None unless it is done, and had enough rows, groups and classes."""
        if not self.done or self.comparison is None:
            return None
        estimate = self.comparison.estimate(self._series)
        estimate.coverage = self.coverage.by_level() if self.coverage else None
        return estimate

    def state(self) -> State:
        state = {**self._saved, "fold": self._fold, "pooled": self._pooled}
        state["folds"] = self._builder.journal.state()
        if self._search is not None:
            state |= {"search": self._search.state(), "scores": self._singles.scores}
        state["series"] = self._series.scores
        return {**state, "decisions": self._decisions, "resampled": self._resampled}


def _pool(problem: Problem, contenders: int) -> Array:
    """Each contender's held-out predictions or, where the problem scores codes, its decisions."""
    if problem.scores_codes:
        return np.zeros((contenders, problem.library.rows), np.int32)
    return np.zeros((contenders, *problem.predictions.shape[1:]))


def _alone(fold: Problem, model: int) -> Recipe:
    return fold.tuned(fold.recipe("mean", (model,), [1.0]))


def refitted(fold: Problem, recipe: Recipe) -> Recipe:
    """A recipe's members, with weights that `auto` fits to a fold's training rows."""
    names = [member.model for member in recipe.members]
    models = list(fold.limits.find("members", names))
    library = replace(
        unscaled(fold).library,
        models=tuple(fold.library.models[m] for m in models),
        predictions=fold.library.predictions.take(models, axis=0),
        costs={},
        requires={},
    )
    params = {} if COMBINERS[recipe.combiner].recalibrates else {"combiner": "convex"}
    scales = fold.scales if isinstance(fold, ScaledProblem) else None
    spec = Spec(
        include=names, params=params, metric=fold.spec.metric, scale_series=scales is not None
    )
    summary = summarise(library)
    problem = Problem(library, summary, resolve(spec, summary))
    problem = problem if scales is None else ScaledProblem(problem, scales)
    search = start_search(for_search(problem), None)
    search.advance(math.inf)
    assert search.best is not None
    return fold.tuned(search.recipe(search.best.members))
