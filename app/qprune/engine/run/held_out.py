"""The held-out rows of the folds: the contenders' predictions for them, and how those score."""

from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from qprune.engine.arrays import Array, Floats, Ints, OneHot, Predictions
from qprune.engine.checkpoint import State
from qprune.engine.journal import Work
from qprune.engine.recipe import Recipe
from qprune.engine.run.scaling import unscaled
from qprune.engine.scoring import resampling
from qprune.engine.scoring.folds import clusterings, folds
from qprune.engine.scoring.problem import Problem

Contender: TypeAlias = Literal[
    "ensemble",  # the whole selection, repeated on each fold's training rows
    "single",  # the best single model on those rows
    "baseline",  # the spec's as it stands, or else the best single model on all rows
    "baseline_refitted",  # a baseline recipe's members, with weights from the training rows
    "members_refitted",  # likewise for the members that the search chose on all rows
    "returned",  # the search's recipe as it stands, which may be the incumbent
]

_FEWEST_ROWS = 50
_COUNTS_A_STEP = 2**17


class HeldOut:
    """It keeps all that a checkpoint needs in `state`, which it changes in place."""

    def __init__(self, problem: Problem, state: State) -> None:
        self.problem, self.state, library = problem, state, problem.library
        self._has_rows = np.count_nonzero(library.row_weights) >= _FEWEST_ROWS
        self.folds = folds(library, problem.spec.seed) if self._has_rows else []
        self.rows = np.concatenate([np.empty(0, np.int64), *(held for _, held in self.folds)])
        self.clusterings = clusterings(library, self.rows) if self.folds else []
        self.predictions: dict[Contender, Array] = state.setdefault("predictions", {})
        self.decisions: dict[Contender, Ints] = state.setdefault("decisions", {})
        """Only at an operating point."""
        self.by_series: dict[Contender, Floats] = state.setdefault("by_series", {})
        """The score on each series in its own unit, or NaN until it is measured."""
        self.resampled: dict[Contender, list[float]] = state.setdefault("resampled", {})
        """The score in each bootstrap sample, for one clustering after another."""

    @cached_property
    def obstacle(self) -> str | None:
        """Why these rows can give no estimate, if they cannot."""
        library = self.problem.library
        # The first period is never held out, and may have all the rows of a rare class.
        has_one_class = library.classes and len(np.unique(library.labels[self.rows])) < 2
        if self.clusterings and not has_one_class:
            return None
        if self._has_rows and library.known_at is not None and not self.folds:
            return (
                "no target was known yet at a later cutoff that could be held out, so the folds "
                "have nothing to train on. Send more cutoffs, or cutoffs that are further apart"
            )
        times = 0 if library.times is None else len(np.unique(library.times))
        units = "times" if 0 < times < 3 or (times and library.groups is None) else "groups"
        need = f"at least two {units}{' and two classes' if library.classes else ''}"
        return f"it needs at least {_FEWEST_ROWS} rows, and the held-out rows need {need}"

    def blank(self, dtype: type, *recipes: int) -> Array:
        """Room for predictions on all rows or, where the problem scores codes, for decisions."""
        if self.problem.scores_codes:
            return np.zeros((*recipes, self.problem.library.rows), np.int32)
        return np.zeros((*recipes, *self.problem.predictions.shape[1:]), dtype)

    def predict(self, recipe: Recipe, rows: Ints, into: Array) -> Array:
        """Fill these rows of a `blank` with what the metric judges. Returns their decisions."""
        if self.problem.scores_codes:
            into[rows] = decisions = self.problem.decisions(recipe, rows)
            return decisions
        combined = self.problem.combine(recipe, rows)
        into[rows] = self.problem.measure.as_deployed(recipe, combined)
        return recipe.decisions(combined)

    def record(self, name: Contender, recipe: Recipe, rows: Ints) -> None:
        decisions = self.predict(recipe, rows, self.predictions.setdefault(name, self.blank(float)))
        if self.problem.spec.operating_point:
            blank = np.zeros(self.problem.library.rows, np.int32)
            self.decisions.setdefault(name, blank)[rows] = decisions

    def score(self, predictions: Array, rows: Ints) -> float:
        return self.problem.measure.on_rows(rows).score_deployed(self._deployed(predictions[rows]))

    def _deployed(self, values: Array) -> Predictions:
        if self.problem.scores_codes:
            return OneHot(values, len(self.problem.library.classes))
        return np.asarray(values, np.float64)

    def score_series(self) -> Work[None]:
        """There are series only if the rows have groups and the labels are numbers."""
        groups, whole = self.problem.library.groups, unscaled(self.problem).measure
        if groups is None or self.problem.task.has_classes:
            return
        in_order = self.rows[np.argsort(groups[self.rows], kind="stable")]
        bounds = [*np.unique(groups[in_order], return_index=True)[1].tolist(), len(in_order)]
        for name in self.predictions:
            self.by_series.setdefault(name, np.full(len(bounds) - 1, np.nan))
        for series in np.flatnonzero(np.isnan(self.by_series["ensemble"])):
            rows = in_order[bounds[series] : bounds[series + 1]]
            measure = whole.on_rows(rows)
            for name, own in self.predictions.items():
                self.by_series[name][series] = measure.score(own[rows])
            yield

    def resample(self) -> Work[None]:
        """A paired bootstrap: every contender is scored in the same samples."""
        library, measure = self.problem.library, self.problem.measure.on_rows(self.rows)
        is_large = all(resampling.is_large_sample(measure, codes) for codes in self.clusterings)
        # Contenders that predict alike share their scores, and so the work.
        held = {name: own[self.rows] for name, own in self.predictions.items()}
        scorers: dict[Contender, resampling.Resampler] = {}
        for name, own in held.items():
            twin = next((other for other in scorers if np.array_equal(held[other], own)), name)
            self.resampled[name] = self.resampled.setdefault(twin, [])
            if twin == name:
                scorers[name] = resampling.resampler(
                    measure, self._deployed(own), is_large=is_large
                )
        del held
        made, values = self.resampled["ensemble"], self.predictions["ensemble"].size
        for way, clusters in enumerate(self.clusterings, 1):
            units = int(clusters.max()) + 1
            while (left := way * resampling.SAMPLES - len(made)) > 0:
                random = np.random.default_rng([self.problem.spec.seed, len(made)])
                if is_large:
                    samples = min(left, _COUNTS_A_STEP // values + 1)
                    counts = resampling.draw_double_or_nothing(random, units, samples)
                else:
                    counts = resampling.draw_with_replacement(random, units)
                if library.groups is not None or library.times is not None:
                    counts = counts.take(clusters, 1)
                for name, score in scorers.items():
                    self.resampled[name].extend(map(float, score(counts)))
                yield
