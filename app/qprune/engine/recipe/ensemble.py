"""Applying a recipe: from its members' predictions to the ensemble's."""

# The methods read the fields of the subclass, which mypy would call an invalid `self`.
# mypy: disable-error-code="misc"

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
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
from qprune.engine.recipe.combiners import COMBINERS, Weights, trimmed
from qprune.engine.recipe.correction import correction_logits
from qprune.engine.recipe.error_costs import ListedCosts
from qprune.engine.recipe.inputs import KEEP_ADVICE, MemberReader, find_gaps
from qprune.engine.recipe.outputs import AbsentModelError, Outputs, take_rows
from qprune.engine.recipe.stand_ins import Outcome, fill_in, rescaled
from qprune.engine.tasks import TASKS
from qprune.errors import InputError, listing

if TYPE_CHECKING:
    from qprune.engine.recipe import Member, Recipe

Requires = Mapping[str, Sequence[str]]
"""Each stacked model's own inputs, as in the option of an upload."""


class Ensemble:
    """The methods that qprune's `Recipe` shares with an exported one. Each adds the fields."""

    @property
    def row_shape(self: "Recipe") -> tuple[int, ...]:
        """The shape of one model's prediction for one row."""
        return TASKS[self.task].row_shape(len(self.classes or self.quantiles or ()))

    @property
    def lineup(self: "Recipe") -> tuple["Member", ...]:
        """The members, and then the stand-ins."""
        return (*self.members, *self.stand_ins)

    @cached_property
    def _reader(self: "Recipe") -> MemberReader:
        """What reads the members' predictions."""
        negative, uploaded = self.negative_members, self.uploaded_scales()
        # Their zeros and ones mean opposite things as labels and as probabilities.
        scales = {m: "labels" if uploaded.get(m) == "labels" else "probabilities" for m in negative}
        return MemberReader(self, scales, (), negative)

    @cached_property
    def listed_costs(self: "Recipe") -> ListedCosts | None:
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
            raise InputError(
                f"`missing` cannot be {missing!r} for new rows. Use 'keep' or 'refuse'."
            )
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
        self.check_format()
        members = [member.model for member in self.members]
        if not hasattr(predictions, "keys"):
            raise InputError(
                f"The predictions are a {type(predictions).__name__}. Give a mapping with the keys "
                f"{listing(members)}."
            )
        outputs = Outputs(predictions, X, requires, self.keeps_gaps(missing))
        order = () if classes is None else tuple(map(str, classes))
        if not (outputs.keeps_gaps or self.stages):
            given = [model for model in members if model in outputs.given]
            whole = {m: self._reader.read(m, outputs.whole(m), order) for m in given}
            return self.outcome(whole, missing="refuse")
        first = self.stages[0].after[0] if self.stages else members[0]
        if outputs.keeps_gaps:
            held = (m.model for m in self.lineup if outputs.given.get(m.model) is not None)
            if (first := next(held, "")) == "":
                raise InputError(f"None of {listing(members)} is given. Add them under that name.")
        count = outputs.count(first)

        def read(model: str, rows: Ints) -> Predictions:
            try:
                values = outputs.on(model, rows, count)
            except AbsentModelError:
                if not outputs.keeps_gaps:
                    raise
                return self._no_values(len(rows))
            if not (outputs.keeps_gaps and (gaps := find_gaps(values)).any()):
                return self._reader.read(model, values, order, rows)
            if gaps.all():
                return self._no_values(len(rows))
            present = take_rows(values, np.flatnonzero(~gaps))
            return with_gaps(self._reader.read(model, present, order, rows[~gaps]), gaps)

        if self.stages:
            return follow(self, count, read)
        return self.outcome({model: read(model, np.arange(count)) for model in members}, read)

    def _no_values(self: "Recipe", count: int) -> Floats:
        return np.broadcast_to(np.nan, (count, *self.row_shape))

    def combine(self: "Recipe", predictions: Mapping[str, Predictions]) -> Floats:
        """Combine the models' predictions, each shaped like one model's in a `Library`.

        They may have gaps, and a stand-in may be left out. A row that has no answer is NaN.
        """
        return self.outcome(predictions).combined

    def outcome(
        self: "Recipe",
        predictions: Mapping[str, Predictions],
        read: Callable[[str, Ints], Predictions] | None = None,
        missing: str | None = None,
    ) -> Outcome:
        """What `combine` does, in full. `read` gives a stand-in's predictions on rising rows."""
        self.check_format()
        if lacking := [m.model for m in self.members if m.model not in predictions]:
            held = [predictions[m.model] for m in self.lineup if m.model in predictions]
            if not (held and self.keeps_gaps(missing)):
                raise InputError(
                    f"The ensemble needs predictions from {listing(lacking)}. {KEEP_ADVICE}, add "
                    "them under that name, or rename the recipe's members."
                )
            predictions = {**predictions, **dict.fromkeys(lacking, self._no_values(len(held[0])))}
        columns = [predictions[m.model] for m in self.members]
        count = len(columns[0])
        for member, column in zip(self.members, columns):
            if len(column) != count:
                raise InputError(
                    f"{member.model!r} has {len(column):,} rows but {self.members[0].model!r} has "
                    f"{count:,}. Give every model one value for each row."
                )

        def given(model: str, rows: Ints) -> Predictions:
            if model in predictions:
                return on_rows(predictions[model], rows)
            return self._no_values(len(rows))

        are_codes = any(isinstance(column, OneHot) for column in columns)
        if are_codes and len(blocks := row_blocks(columns[0].shape)) > 1 and self.stages:
            cut = ({m.model: on_rows(c, b) for m, c in zip(self.members, columns)} for b in blocks)
            return Outcome(*map(np.concatenate, zip(*map(self.outcome, cut))))
        if self.stages is not None:
            return follow(self, count, given)
        if are_codes:
            combined: Floats = np.empty(columns[0].shape)
            for rows in blocks:
                combined[rows] = self._of_members([on_rows(c, rows) for c in columns])
        else:
            combined = self._of_members(columns)
        if not gap_rows(combined).any():
            ran, absent = np.zeros((2, len(self.lineup), count), bool)
            ran[: len(columns)] = True
            return Outcome(combined, ran.T, absent.T)
        columns, ran, absent = fill_in(self, columns, read or given)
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
        added = correction_logits(logs, self.array("correction"))
        return task.from_link(task.to_link(combined, 1e-300) + added)

    def _with_gaps(self: "Recipe", columns: list[Predictions], rows: Ints, ran: Bools) -> Floats:
        """The rows that use equally many models go through the formula together."""
        values = np.array([on_rows(column, rows) for column in columns], np.float64)
        weights, sizes = np.array([member.weight for member in self.lineup]), ran.sum(1)
        combined = np.full(values.shape[1:], np.nan)
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            used = ran[alike].nonzero()[1].reshape(-1, size).T
            own = rescaled(weights[used], weights[: len(self.members)].sum())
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
