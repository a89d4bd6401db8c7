"""Applying a recipe: from its members' predictions to the ensemble's."""

# The methods read the fields of the subclass, which mypy would call an invalid `self`.
# mypy: disable-error-code="misc"

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from qprune.engine.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    OneHot,
    Predictions,
    gap_rows,
    on_rows,
    row_blocks,
    with_gaps,
)
from qprune.engine.recipe.cascade import follow, models_absent
from qprune.engine.recipe.combiners import COMBINERS, Weights, correction_inputs, trimmed
from qprune.engine.recipe.inputs import Classes, MemberReader, find_gaps
from qprune.engine.recipe.outputs import Outputs, Requires, take_rows
from qprune.engine.recipe.stand_ins import Outcome, fill_in, rescaled
from qprune.engine.tasks import TASKS
from qprune.errors import InputError

if TYPE_CHECKING:
    from qprune.engine.recipe import Member, Recipe


class Ensemble:
    """The methods that qprune's `Recipe` shares with an exported one. Each adds the fields."""

    @cached_property
    def row_shape(self: "Recipe") -> tuple[int, ...]:
        """The shape of one model's prediction for one row."""
        return TASKS[self.task].row_shape(len(self.classes or self.quantiles or ()))

    @cached_property
    def lineup(self: "Recipe") -> tuple["Member", ...]:
        """The members, and then the stand-ins."""
        return (*self.members, *self.stand_ins)

    @property
    def upload_options(self: "Recipe") -> dict[str, Any]:
        """How the uploaded predictions were read, as far as `source` says."""
        return (self.source or {}).get("options") or {}

    @cached_property
    def negative_members(self: "Recipe") -> list[str]:
        """The members whose single number is for the negative class, as `source` says."""
        named = self.upload_options.get("class_by_model") or {}
        classes = Classes(self.classes if self.task == "binary" and self.classes else ())
        return [model for model, own in named.items() if classes.find(own) == 0]

    def uploaded_scales(self: "Recipe", models: Iterable[str] = ()) -> dict[str, str | None]:
        """What each member's values, or these models', were at upload. None if not recorded."""
        by_model = self.upload_options.get("values_by_model") or {}
        models = models or [member.model for member in self.lineup]
        return {model: by_model.get(model, self.upload_options.get("values")) for model in models}

    @cached_property
    def _reader(self: "Recipe") -> MemberReader:
        negative, uploaded = self.negative_members, self.uploaded_scales()
        # Their zeros and ones mean opposite things as labels and as probabilities.
        scales = {m: "labels" if uploaded.get(m) == "labels" else "probabilities" for m in negative}
        return MemberReader(self, scales, ())

    @cached_property
    def listed_costs(self: "Recipe") -> "ListedCosts | None":
        """`error_costs`, if it is a list and no matrix."""
        costs = self.error_costs
        if costs is None or (len(costs) and not hasattr(costs[0], "cost")):
            return None
        return ListedCosts(costs)

    def array(self: "Recipe", field: str) -> Array:
        """A field as an array, which is made only once."""
        arrays: dict[str, Array] = vars(self).setdefault("_arrays", {})
        if field not in arrays:
            arrays[field] = np.array(getattr(self, field))
        return arrays[field]

    def predict(
        self: "Recipe",
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
        missing: str | None = None,
    ) -> Array:
        """Class names or numbers, from each member's probabilities, labels or numbers.

        `classes` is the order of the members' columns, if that is not the recipe's. Quantiles are
        [rows, levels], in the order of `quantiles`.

        A model may be given as a function, which is called on the rows of `X` that need it. If
        `requires` lists its inputs, it also gets a mapping with their outputs on those rows.

        With `missing="keep"`, values may be NaN or None, a model may be left out, and a function
        may raise. A row that has no answer is then NaN or None. The default is the recipe's own.
        """
        return self.decide(self.apply(predictions, classes, X, requires, missing).combined)

    def predict_proba(
        self: "Recipe",
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
        missing: str | None = None,
    ) -> Floats:
        """[rows, classes] in the order of the recipe's `classes`. Takes what `predict` does."""
        if self.classes is None:
            raise InputError(f"A {self.task} ensemble has no probabilities. Use `predict`.")
        return self.probabilities(self.apply(predictions, classes, X, requires, missing).combined)

    def absent(
        self: "Recipe",
        predictions: Mapping[str, Any],
        classes: Sequence[Any] = (),
        *,
        X: Any = None,
        requires: Requires | None = None,
    ) -> list[list[str]]:
        """The models that each row needs and lacks. Takes what `predict` does, and keeps gaps."""
        absent = self.apply(predictions, classes, X, requires, "keep").absent
        return [list(names) for names in models_absent(self, absent)]

    def keeps_gaps(self: "Recipe", missing: str | None) -> bool:
        """Whether new rows may have gaps, as a call says or else the recipe."""
        if missing not in (None, "refuse", "keep"):
            raise InputError(f"For new rows, `missing` is 'keep' or 'refuse', and not {missing!r}.")
        return (missing or self.missing) == "keep"

    def apply(
        self: "Recipe",
        predictions: Any,
        classes: Any,
        X: Any,
        requires: Requires | None,
        missing: str | None = None,
    ) -> Outcome:
        """Run and read the members that each row needs, and combine them."""
        if not hasattr(predictions, "keys"):
            kind = type(predictions).__name__
            raise InputError(f"The predictions are a {kind}. Give a mapping, by the models' names.")
        given = {str(key).strip(): predictions[key] for key in predictions}
        keeps_gaps = self.keeps_gaps(missing)
        order = () if classes is None else tuple(map(str, classes))

        def parse(model: str, values: Any, rows: Ints) -> Predictions | None:
            if not (keeps_gaps and (gaps := find_gaps(values)).any()):
                return self._reader.read(model, values, order, rows)
            if gaps.all():
                return None
            present = take_rows(values, np.flatnonzero(~gaps))
            return with_gaps(self._reader.read(model, present, order, rows[~gaps]), gaps)

        return self._run(Outputs(given, X, requires, keeps_gaps), parse)

    def combine(self: "Recipe", predictions: Mapping[str, Predictions]) -> Floats:
        """Combine the models' predictions, each shaped like one model's in a `Library`.

        They may have gaps, and a stand-in may be left out. A row that has no answer is NaN.
        """
        return self.outcome(predictions).combined

    def outcome(
        self: "Recipe", predictions: Mapping[str, Predictions], missing: str | None = None
    ) -> Outcome:
        """What `combine` does, in full."""
        given = {m.model: predictions[m.model] for m in self.lineup if m.model in predictions}
        codes = [own for own in given.values() if isinstance(own, OneHot)] if self.stages else ()
        if codes and len(blocks := row_blocks(codes[0].shape)) > 1:  # which a cascade expands
            cut = ({model: on_rows(own, rows) for model, own in given.items()} for rows in blocks)
            return Outcome(*map(np.concatenate, zip(*(self.outcome(c, missing) for c in cut))))
        return self._run(Outputs(given, None, None, self.keeps_gaps(missing)))

    def _run(self: "Recipe", outputs: Outputs, parse: Callable[..., Any] | None = None) -> Outcome:
        """Ask each model for the rows that need it. `parse` turns its output into predictions."""
        self.check_format()
        first = self.stages[0].after if self.stages else ()
        count = outputs.start([*first, *(own.model for own in self.lineup)], bool(first))

        def read(model: str, rows: Ints) -> Any:
            values = outputs.on(model, rows)
            if parse and values is not None:
                values = parse(model, values, rows)
            if values is None:
                return np.broadcast_to(np.nan, (len(rows), *self.row_shape))
            return values

        if self.stages:
            return follow(self, count, read)
        every = np.arange(count)
        columns = [read(member.model, every) for member in self.members]
        if any(isinstance(column, OneHot) for column in columns):
            combined: Floats = np.empty(columns[0].shape)
            for rows in row_blocks(combined.shape):
                combined[rows] = self._of_members([on_rows(c, rows) for c in columns])
        else:
            combined = self._of_members(columns)
        if not np.isnan(combined.min(initial=0)):
            ran, absent = np.zeros((2, len(self.lineup), count), bool)
            ran[: len(columns)] = True
            return Outcome(combined, ran.T, absent.T)
        outputs.keeps_gaps = True  # A stand-in may always be left out.
        columns, ran, absent = fill_in(self, columns, read)
        gaps = np.flatnonzero(absent.any(1))
        combined[gaps] = np.nan
        if COMBINERS[self.combiner].takes_gaps and self.coefficients is None:
            for block in row_blocks((len(gaps), *self.row_shape)):
                combined[gaps[block]] = self._with_gaps(columns, gaps[block], ran[gaps[block]])
        return Outcome(combined, ran, absent)

    def _of_members(self: "Recipe", columns: list[Predictions]) -> Floats:
        """The answer for rows that have every member. Only those are corrected."""
        combined = self._by_formula([member.weight for member in self.members], columns)
        if self.correction is None:
            return combined
        assert self.clip is not None
        task = TASKS[self.task]
        logs = [task.to_link(np.asarray(column, np.float64), self.clip) for column in columns]
        added = correction_inputs(logs) @ self.array("correction")
        return task.from_link(task.to_link(combined, 1e-300) + added)

    def _with_gaps(self: "Recipe", columns: list[Predictions], rows: Ints, ran: Bools) -> Floats:
        """The rows that use equally many models go through the formula together."""
        weights = np.array([member.weight for member in self.lineup])
        total = weights[: len(self.members)].sum()
        if ran[0].any() and (ran == ran[0]).all():  # A member that is down needs no sorting out.
            present = [np.asarray(on_rows(column, rows)) for column in compress(columns, ran[0])]
            return self._by_formula(list(rescaled(weights[ran[0]], total)), present)
        values, sizes = np.array([on_rows(c, rows) for c in columns], np.float64), ran.sum(1)
        combined = np.full(values.shape[1:], np.nan)
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            used = ran[alike].nonzero()[1].reshape(-1, size).T
            own = rescaled(weights[used], total)
            own = own.reshape(*own.shape, *(1 for _ in self.row_shape))
            combined[alike] = self._by_formula(list(own), list(values[used, alike]))
        return combined

    def _by_formula(self: "Recipe", weights: Weights, columns: list[Any]) -> Floats:
        combiner = COMBINERS[self.combiner]
        if combiner.of_codes and all(isinstance(c, OneHot) and not c.has_gaps for c in columns):
            return combiner.of_codes(self, columns)
        values: Any = (np.asarray(column, np.float64) for column in columns)
        if self.trim is not None:
            values = trimmed(np.array(list(values)), self.trim)
        assert combiner.formula
        combined = combiner.formula(self, weights, values)
        # On a row where members cross a bound, it moves to the farthest of them.
        if self.lower_bound is not None:
            combined = np.maximum(combined, np.min(columns, 0, initial=self.lower_bound))
        if self.upper_bound is not None:
            combined = np.minimum(combined, np.max(columns, 0, initial=self.upper_bound))
        return combined

    def probabilities(self: "Recipe", combined: Floats) -> Floats:
        """[rows, classes], from what `combine` returned."""
        return TASKS[self.task].probabilities(combined)

    def is_positive(self: "Recipe", combined: Floats) -> Bools:
        """The rows that a binary ensemble gives to the positive class."""
        return self.decisions(combined).astype(bool)

    def decisions(self: "Recipe", combined: Floats) -> Array:
        """Positions in `classes`, or numbers, from what `combine` returned."""
        if self.error_costs is None:
            return TASKS[self.task].decide(combined, self.threshold)
        if self.listed_costs is not None:
            return np.asarray(self.listed_costs.expected(self.probabilities(combined)).argmin(1))
        return np.asarray((self.probabilities(combined) @ self.array("error_costs")).argmin(1))

    def decide(self: "Recipe", combined: Floats, labels: Array | None = None) -> Array:
        """Numbers, class names or these `labels`, from what `combine` returned. NaN gives None."""
        decisions = self.decisions(combined)
        if self.classes is None:
            return decisions
        chosen: Array = (self.array("classes") if labels is None else labels)[decisions]
        if (gaps := gap_rows(combined)).any():
            chosen = chosen.astype(object)
            chosen[gaps] = None
        return chosen


class ListedCosts:
    """The costs that differ from the usual 1 for an error and 0 otherwise, by predicted class."""

    def __init__(self, entries: Iterable[Any]) -> None:
        table = np.array(sorted((e.predicted, e.true, e.cost) for e in entries)).reshape(-1, 3)
        self.predicted, self.true = table[:, :2].T.astype(np.intp)
        self.extra = table[:, 2] - (self.true != self.predicted)
        self.columns, self.starts = np.unique(self.predicted, return_index=True)

    def expected(self, probabilities: Floats) -> Floats:
        """[rows, classes]: the expected cost of each decision, less 1."""
        costs = -probabilities
        for rows in row_blocks((len(costs), len(self.true) + 1)):
            terms = probabilities[rows, self.true] * self.extra
            costs[rows, self.columns] += np.add.reduceat(terms, self.starts, 1)
        return costs
