"""The estimate: what to expect on new rows, from repeating the whole selection in folds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Ints, OneHot, Predictions, row_blocks
from qprune.engine.checkpoint import State
from qprune.engine.journal import Work, work_until
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.results import Estimate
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
from qprune.engine.searches.search import Search, start_search
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import METHODS, resolve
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


class _Fold(NamedTuple):
    """It may hold a copy of most of the library."""

    problem: Problem
    search: Search
    singles: SingleModelScores


class HeldOutEstimate:
    """Pools each contender's held-out predictions fold by fold, then makes a paired bootstrap.

    `found` is the recipe of the `search`, and `leader` the best single model, all on all rows.
    `fixed` are the subsets on a cascade's front, which each fold refits too.
    """

    def __init__(
        self,
        problem: Problem,
        search: Search,
        found: Recipe,
        leader: int,
        fixed: Sequence[Recipe],
        state: State | None,
    ) -> None:
        self._problem, self._found, self._leader, self._fixed = problem, found, leader, fixed
        library, spec, saved = problem.library, problem.spec, state or {}
        self._has_rows = np.count_nonzero(library.row_weights) >= FEWEST_ROWS
        self._folds = folds(library, spec.seed) if self._has_rows else []
        self._held = np.concatenate([np.empty(0, np.int64), *(held for _, held in self._folds)])
        self._clusterings = clusterings(library, self._held) if self._folds else []
        # The first period is never held out, and may have all the rows of a rare class.
        classes = len(np.unique(library.labels[self._held]))
        self._possible = bool(self._clusterings) and (classes > 1 or not library.classes)
        self._contenders, incumbent = contenders(spec), find_incumbent(problem)
        self._is_kept = incumbent is not None and found == incumbent.recipe
        keeps_weights = incumbent is not None and incumbent.predicts_as(found)
        self._answer: Contender = "returned" if keeps_weights else "ensemble"
        """The folds select afresh, so they say nothing of an incumbent's decisions or costs."""

        trainings, count = [training for training, _ in self._folds], len(self._contenders)
        self._builder = FoldBuilder(problem, trainings, search, saved.get("folds"))
        self._series = SeriesScores(problem, self._held, count, saved.get("series"))
        self._saved_fold: State = saved.get("present_fold", {})
        self._fold: _Fold | None = None
        self.folds_done: int = saved.get("folds_done", 0)
        self._refits: int = saved.get("refits", 0)
        self._cost: float = saved.get("cost", 0.0)
        """The answer's, summed over the held-out rows."""
        self._resampled: list[list[float]] = saved.get("resampled", [])
        self._pooled: Array = saved.get("pooled", _pool(problem, count, np.float64))
        self._of_fixed: Array = saved.get("of_fixed", _pool(problem, len(fixed), np.float32))
        shape = (count, library.rows if spec.operating_point else 0)
        self._decisions: Ints = saved.get("decisions", np.zeros(shape, np.int32))
        self._work = self._estimate()

    @property
    def obstacle(self) -> str:
        """Why there is no estimate, if it is done without one."""
        library = self._problem.library
        times = 0 if library.times is None else len(np.unique(library.times))
        if self._has_rows and library.known_at is not None and not self._folds:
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
    def done(self) -> bool:
        resampled = len(self._resampled) == _RESAMPLES * len(self._clusterings)
        return not self._possible or (resampled and self._series.done)

    def advance(self, deadline: float) -> None:
        self._deadline = deadline
        work_until(self._work, deadline)

    def _estimate(self) -> Work[None]:
        while self._possible and self.folds_done < len(self._folds):
            yield from self._cross_validate(self._folds[self.folds_done][1])
            self.folds_done += 1
            self._fold, self._saved_fold, self._refits = None, {}, 0
            yield
        while not self.done:
            if self._series.done:
                self._resample()
            else:
                self._series.advance(self._pooled, self._deadline)
            yield

    def _cross_validate(self, held: Ints) -> Work[None]:
        """Select on the next fold's training rows, and predict the rest."""
        whole, saved = self._problem, self._saved_fold
        problem, search = yield from self._builder.start(self.folds_done, saved.get("search"))
        self._fold = fold = _Fold(problem, search, SingleModelScores(problem, saved.get("scores")))
        saved.clear()
        while self._refits < len(self._fixed):
            recipe = self._fixed[self._refits]
            recipe = (
                problem.tuned(recipe) if recipe.combiner == "mean" else refitted(problem, recipe)
            )
            self._of_fixed[self._refits, held] = self._predict(recipe, held)[0]
            self._refits += 1
            yield
        while search.stop_reason is None:
            search.advance(self._deadline)
            yield
        while not fold.singles.done:
            fold.singles.advance(self._deadline)
            yield
        for position, contender in enumerate(self._contenders):
            recipe = self._recipe(contender, fold)
            self._pooled[position, held], decisions = self._predict(recipe, held)
            if whole.spec.operating_point:
                self._decisions[position, held] = decisions
            if contender == self._answer and METHODS[whole.spec.method].is_per_row:
                costed = whole.with_costs(recipe, held) if recipe.stages else recipe
                self._cost += len(held) * costed.cost

    def _recipe(self, contender: Contender, present: _Fold) -> Recipe:
        """A contender as it is made from a fold's training rows."""
        (fold, search, singles), baseline = present, self._problem.spec.baseline
        if contender == "single":
            return _alone(fold, singles.leader)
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
                return self._recipe("single", present)
            if self._lone_model is not None:
                return _alone(fold, self._lone_model)
            assert search.best is not None
            return fold.tuned(search.recipe(search.best.members))
        if isinstance(baseline, str):
            return _alone(fold, fold.limits.positions[baseline])
        assert baseline is not None
        if baseline == self._found and "baseline_refitted" in self._contenders:
            return self._recipe("ensemble", present)
        return baseline if contender == "baseline" else refitted(fold, baseline)

    @cached_property
    def _lone_model(self) -> int | None:
        """The model that the search's recipe passes on unchanged, if it is no more than that."""
        problem, members = self._problem, self._found.members
        if len(members) > 1 or self._found.stand_ins:
            return None
        (model,) = problem.limits.members_of(self._found)
        alone, change, largest = problem.mean((model,)), 0.0, 0.0
        for rows in row_blocks(problem.predictions.shape[1:]):
            own = problem.combine(alone, rows)
            change = max(change, np.abs(problem.combine(self._found, rows) - own).max())
            largest = max(largest, np.abs(own).max())
        return model if change <= 1e-9 * largest else None

    def _predict(self, recipe: Recipe, rows: Ints) -> tuple[Array | OneHot, Array]:
        """What `_pool` holds of a recipe on these rows, and its decisions."""
        problem = self._problem
        if problem.scores_codes:
            decisions = problem.decisions(recipe, rows)
            return decisions, decisions
        combined = problem.combine(recipe, rows)
        return problem.measure.as_deployed(recipe, combined), recipe.decisions(combined)

    def _resample(self) -> None:
        """Score every contender in some more bootstrap samples."""
        random = np.random.default_rng([self._problem.spec.seed, len(self._resampled)])
        way, made = divmod(len(self._resampled), _RESAMPLES)
        units, library = int(self._clusterings[way].max()) + 1, self._problem.library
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
        return (
            OneHot(pooled, len(problem.library.classes))
            if problem.scores_codes
            else np.asarray(pooled, np.float64)
        )

    def _score(self, pooled: Array) -> float:
        return self._measure.score_deployed(self._deployed(pooled[self._held]))

    @cached_property
    def comparison(self) -> Comparison | None:
        """Once it is done: None if it had too few rows, groups or classes."""
        assert self.done
        if not self._possible:
            return None
        rows, point = self._problem.library.labelled(self._held), self._problem.spec.operating_point
        met = [achieved(point, own[self._held], rows) for own in self._decisions] if point else []
        units = [int(codes.max()) + 1 for codes in self._clusterings]
        figures = list(map(self._score, self._pooled)), self._resampled, units, met
        return Comparison(self._problem, self._leader, *figures, self._answer)

    def front_figures(self) -> dict[Recipe, tuple[float, float]]:
        """Once it is done: the held-out score and mean cost of each fixed subset and the answer."""
        if not self.comparison:
            return {}
        pairs = zip(self._fixed, self._of_fixed, strict=True)
        figures = {recipe: (self._score(own), recipe.cost) for recipe, own in pairs}
        figures[self._found] = self.comparison.scores["ensemble"], self._cost / len(self._held)
        return figures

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
        """Once it is done: None unless it had enough rows, groups and classes."""
        if self.comparison is None:
            return None
        estimate = self.comparison.estimate(self._series)
        estimate.coverage = self.coverage.by_level() if self.coverage else None
        return estimate

    def state(self) -> State:
        present = self._saved_fold
        if self._fold:
            present = {"search": self._fold.search.state(), "scores": self._fold.singles.scores}
        return {
            "folds": self._builder.journal.state(),
            "series": self._series.scores,
            "present_fold": present,
            "folds_done": self.folds_done,
            "refits": self._refits,
            "cost": self._cost,
            "resampled": self._resampled,
            "pooled": self._pooled,
            "of_fixed": self._of_fixed,
            "decisions": self._decisions,
        }


def _pool(problem: Problem, recipes: int, dtype: type) -> Array:
    """Each recipe's held-out predictions or, where the problem scores codes, its decisions."""
    if problem.scores_codes:
        return np.zeros((recipes, problem.library.rows), np.int32)
    return np.zeros((recipes, *problem.predictions.shape[1:]), dtype)


def _alone(fold: Problem, model: int) -> Recipe:
    return fold.tuned(fold.mean((model,)))


def refitted(fold: Problem, recipe: Recipe) -> Recipe:
    """A recipe's members, with weights that `auto` fits to a fold's training rows."""
    names = [member.model for member in recipe.members]
    models = sorted(set(fold.limits.members_of(recipe)))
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
