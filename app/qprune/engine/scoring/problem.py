"""A problem: everything that a search is given."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, cast

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members, OneHot, Predictions, on_rows, row_blocks
from qprune.engine.library import Library
from qprune.engine.recipe import CASCADE_FORMAT, Member, Recipe
from qprune.engine.recipe.cascade import Stage, follow
from qprune.engine.scoring.attendance import Attendance
from qprune.engine.scoring.bounds import with_bounds
from qprune.engine.scoring.decisions import threshold_at, with_error_costs
from qprune.engine.scoring.measure import Measure
from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.metrics import METRICS
from qprune.engine.summary import COMPARABLE, Summary, summarise
from qprune.engine.tasks import TASKS

MAX_STATES = 5_000_000


class Problem:
    """A library under a resolved spec."""

    def __init__(
        self,
        library: Library,
        summary: Summary,
        spec: Spec,
        max_states: int = MAX_STATES,
        threads: int = 1,
    ) -> None:
        assert spec.metric is not None, "the spec must be resolved"
        self.library, self.task = library, TASKS[library.task]
        self.summary, self.spec, self.metric = summary, spec, METRICS[spec.metric]
        self.max_states, self.threads = max_states, threads
        held = library.predictions
        if not isinstance(held, OneHot):  # typed like a memory map, so one compilation serves both
            held = np.broadcast_to(held, held.shape)
        self.predictions = cast(Floats, held)
        """Multiclass hard labels are a `OneHot`, so index them before they go to a kernel."""
        self.attendance = Attendance(library) if summary.has_gaps else None
        stopped = np.flatnonzero(self.attendance.stopped).tolist() if self.attendance else []
        self.limits = Limits(summary, spec, stopped)
        self.measure = Measure(library, spec.metric)
        self.columns = replace(library, predictions=held).columns
        self.scores_codes = isinstance(held, OneHot) and self.measure.judges_decisions
        """Whether an ensemble is scored by its `decisions`, with no array of rows × classes."""
        expects_gaps = summary.has_gaps and not library.sent_whole
        self._missing: Literal["keep", "refuse"] = "keep" if expects_gaps else "refuse"
        self._own_scores: dict[int, float] = {}

    def changed(self, library: Library | None = None, **fields: Any) -> "Problem":
        """The problem with another library, or with other values for fields of its spec."""
        summary = self.summary if library is None else summarise(library, self.threads)
        spec = self.spec.model_copy(update=fields)
        return Problem(library or self.library, summary, spec, self.max_states, self.threads)

    @cached_property
    def start(self) -> Members:
        """A search's first answer: `include`, or else the best allowed model at upload."""
        if self.limits.include:
            return self.limits.include
        pool = np.array(self.limits.pool)
        if self.measure.metric.counts_rows_right and not self.summary.has_gaps:
            return (int(pool[self.upload_scores["accuracy"][pool].argmax()]),)
        return (int(pool[self.upload_losses[pool].argmin()]),)

    @cached_property
    def upload_scores(self) -> dict[str, Floats]:
        """Each model's scores that the summary has, by metric."""
        return {name: np.array(own) for name, own in self.summary.scores_by_metric().items()}

    @property
    def upload_metric(self) -> str:
        """The one behind `upload_losses`."""
        return self.task.loss if self.task.loss in self.upload_scores else self.task.decision_metric

    @cached_property
    def upload_losses(self) -> Floats:
        """Each model's log loss, RMSE or, for hard labels, error rate; on common rows."""
        if self.summary.has_gaps:
            return self.upload_scores[COMPARABLE]
        name = self.upload_metric
        return np.asarray(METRICS[name].loss(self.upload_scores[name]))

    @cached_property
    def fitting_weights(self) -> Floats:
        """Row weights for a penalised fit, whose penalty would otherwise depend on their unit."""
        return self.library.relative_weights

    def own_predictions(self, model: int) -> Floats:
        """One model's predictions, as an ensemble of one gives them."""
        if self.summary.has_gaps:
            return self.combine(self.mean((model,)))
        return self.task.normalise(self.predictions[model])

    def own_score(self, model: int) -> float:
        """A model's score on its own."""
        if model not in self._own_scores:
            column = self.columns[self.library.models[model]]
            # A binary model ranks the rows alike in float32, which is quicker to sort.
            is_ranked = self.task.has_threshold and self.measure.metric.area is not None
            serves = (is_ranked or isinstance(column, OneHot)) and not self.summary.has_gaps
            own = column if serves else self.own_predictions(model)
            self._own_scores[model] = self.measure.score(own)
        return self._own_scores[model]

    def combine(self, recipe: Recipe, rows: slice | Ints = slice(None)) -> Floats:
        """A recipe's predictions on some of the rows, with the constant where it has no answer."""
        names = (member.model for member in recipe.lineup)
        columns = {m: on_rows(self.columns[m], rows) for m in names if m in self.columns}
        return self.measure.answered(recipe.combine(columns))

    def decisions(self, recipe: Recipe, rows: Ints | None = None) -> Ints:
        """The position of the class that a recipe gives to each of these rows, or of all."""
        rows = np.arange(self.library.rows) if rows is None else rows
        blocks = row_blocks((len(rows), *self.predictions.shape[2:]))
        return np.concatenate([recipe.decisions(self.combine(recipe, rows[b])) for b in blocks])

    def recipe(
        self, combiner: str, members: Members, weights: Sequence[float], **numbers: Any
    ) -> Recipe:
        """An ensemble's recipe, as yet without a threshold."""
        names, limits = self.library.models, self.limits
        recipe = Recipe(
            task=self.library.task,
            quantiles=self.library.quantiles or None,
            classes=self.library.classes or None,
            combiner=combiner,
            members=tuple(
                Member(model=names[m], weight=float(weight))
                for m, weight in zip(members, weights, strict=True)
            ),
            size=limits.size(members),
            cost=limits.cost(members),
            requires=limits.inputs_of(members),
            missing=self._missing,
            **numbers,
        )
        return self.bounded(recipe, members)

    def mean(self, members: Members) -> Recipe:
        return self.recipe("mean", members, [1 / len(members)] * len(members))

    def with_stand_ins(self, recipe: Recipe, weights: Mapping[int, float]) -> Recipe:
        """A recipe for rows with gaps, with these stand-ins, in which each row keeps the limits."""
        limits, spec = self.limits, self.spec
        if not weights:
            worst = recipe.worst_cost if recipe.stages else None
            return replace(recipe, missing=self._missing, stand_ins=(), worst_cost=worst)

        def entry(model: int, weight: float) -> Member:
            requires = limits.inputs_of((model,))
            cost = None if spec.max_cost is None else limits.cost((model,))
            return Member(model=limits.names[model], weight=weight, requires=requires, cost=cost)

        members = {limits.positions[m.model]: m.weight for m in recipe.members}
        costs = sorted(limits.cost((model,)) for model in (*members, *weights))
        dearest = min(sum(costs[-len(members) :]), limits.cost((*members, *weights)))
        return replace(
            recipe,
            missing=self._missing,
            worst_cost=dearest if spec.max_cost is None else min(dearest, spec.max_cost),
            members=tuple(entry(model, weight) for model, weight in members.items()),
            stand_ins=tuple(entry(model, weight) for model, weight in weights.items()),
            max_row_size=spec.max_members,
            max_row_cost=spec.max_cost,
        )

    def bounded(self, recipe: Recipe, members: Members) -> Recipe:
        """The recipe with the labels' natural bounds, except any that a member crosses."""
        if recipe.task != "regression" or not (recipe.intercepts or recipe.trees):
            return recipe
        return with_bounds(recipe, self.library.labels, [self.predictions[m] for m in members])

    def cascade(self, stages: Sequence[Stage], clip: float, doubt_peak: float = 0.5) -> Recipe:
        """A cascade's recipe, as yet without a threshold and before `with_costs`."""
        names = dict.fromkeys(name for stage in stages for name in stage.after)
        members = tuple(self.limits.positions[name] for name in names)
        table = {"stages": tuple(stages), "clip": clip, "doubt_peak": doubt_peak}
        recipe = self.recipe("cascade", members, [1.0] * len(members), **table)
        return replace(recipe, format=CASCADE_FORMAT)

    def with_costs(self, cascade: Recipe, rows: Ints) -> Recipe:
        """A cascade with the shares and the mean cost that it has on these rows."""
        limits, ways = self.limits, Counter[Members]()
        for path, count in self.paths(cascade, rows).items():
            ways[limits.find("members", path)] += count

        def member(model: int) -> Member:
            # A member also runs as the input of a stacked one.
            share = sum(n for way, n in ways.items() if model in limits.running(way)) / len(rows)
            requires = limits.inputs_of((model,))
            return Member(model=limits.names[model], weight=share, share=share, requires=requires)

        stages = cascade.stages or ()
        return replace(
            cascade,
            members=tuple(map(member, limits.members_of(cascade))),
            cost=sum(count / len(rows) * limits.cost(way) for way, count in sorted(ways.items())),
            worst_cost=max(limits.cost(limits.find("members", stage.after)) for stage in stages),
        )

    def paths(self, cascade: Recipe, rows: Ints) -> Counter[tuple[str, ...]]:
        """How many of the rows run each sequence of a cascade's members."""
        paths: list[tuple[str, ...]] = [()]
        path_of_row = np.zeros(self.library.rows, np.intp)

        def read(block: Ints, model: str, reaching: Ints) -> Predictions:
            at = block[reaching]
            so_far, positions = np.unique(path_of_row[at], return_inverse=True)
            path_of_row[at] = len(paths) + positions
            paths.extend([(*paths[path], model) for path in so_far])
            return on_rows(self.columns[model], at)

        for block in row_blocks((len(rows), *cascade.row_shape)):
            follow(cascade, len(rows[block]), partial(read, rows[block]))
        counts = Counter[tuple[str, ...]]()
        for path, count in zip(paths, np.bincount(path_of_row[rows]).tolist(), strict=False):
            counts[path] += count
        return +counts

    def tuned(self, recipe: Recipe, combined: Floats | None = None) -> Recipe:
        """The recipe with its decisions set. `combined` is its predictions, if they are at hand."""
        # An incumbent may come with error costs, and the format that they need.
        plain = CASCADE_FORMAT if recipe.stages else 1
        recipe = replace(recipe, format=plain, threshold=None, error_costs=None)
        if (point := self.spec.operating_point) and "error_costs" in point:
            return with_error_costs(recipe, point)
        if not (point or self.measure.tunes_threshold):
            return recipe
        combined = self.combine(recipe) if combined is None else combined
        if point:
            return replace(recipe, threshold=threshold_at(point, combined, self.library))
        return replace(recipe, threshold=self.measure.threshold(combined))

    def assess(self, recipe: Recipe, combined: Floats | None = None) -> tuple[Recipe, float]:
        """The `tuned` recipe, and its score as a user would apply it."""
        if self.scores_codes:
            decisions = self.decisions(tuned := self.tuned(recipe))
            return tuned, self.measure.score(OneHot(decisions, len(self.library.classes)))
        combined = self.combine(recipe) if combined is None else combined
        tuned = self.tuned(recipe, combined)
        if self.spec.operating_point:
            return tuned, self.measure.score_recipe(tuned, combined)
        return tuned, self.measure.score(combined)

    def single(self, model: int) -> tuple[Recipe, float]:
        """One model, unchanged, as a recipe with its score."""
        return self.assess(self.mean((model,)))
