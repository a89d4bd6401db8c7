"""What a change needs to know of a dataset, and what it makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from qprune.engine.arrays import Array, Bools, Predictions
from qprune.engine.library import Library
from qprune.engine.recipe.inputs import Classes, normalise_name, parse_decimal
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading, with_facts
from qprune.formats.assembly.plan import Plan, to_quantities
from qprune.formats.assembly.scales import find_scales
from qprune.formats.assembly.task import named_labels
from qprune.formats.layouts.cells import lines_by_code
from qprune.formats.options import Options, Scale
from qprune.formats.report import Report
from qprune.formats.row_keys import PARENT, Keys, common_keys, take_keys
from qprune.formats.tables.table import Column, Role, Table, text_cells
from qprune.formats.tables.times import read_times

GROWN = "The grown dataset"
FACTS: tuple[Role, ...] = ("weight", "group", "time")
"""In the plural, these are fields of a `Library`."""
_SAMPLED_VALUES, _FEWEST_SAMPLED = 500_000, 1000


@dataclass(frozen=True)
class Parent:
    """A stored dataset."""

    library: Library
    """Without its predictions."""
    keys: list[Keys]
    sizes: list[int]
    """The keys and the rows of each batch."""
    options: Options
    sample: Library | None = None
    """The `sampled` rows with their predictions, if models are to be added."""

    def rows_of(self, batch: int) -> slice:
        start = sum(self.sizes[:batch])
        return slice(start, start + self.sizes[batch])

    def kept(self, options: Options) -> list[str]:
        """The models that these options do not retire."""
        retired = set(options.retire_models)
        return [name for name in self.library.models if name not in retired]

    def labels(self) -> Column:
        labels, classes = self.library.labels, self.library.classes
        return Column(PARENT, "", text_cells(list(classes)).take(labels) if classes else labels)

    @cached_property
    def sampled(self) -> Bools:
        """The rows on which added models are compared with these. Each class has its share."""
        library, mask = self.library, np.zeros(self.library.rows, bool)
        width = len(library.models) * max(1, len(library.classes), len(library.quantiles))
        strata = lines_by_code(library.labels) if library.classes else [np.arange(library.rows)]
        each = max(_FEWEST_SAMPLED, _SAMPLED_VALUES // width) // len(strata) + 1
        for rows in strata:
            mask[rows[:: len(rows) // each + 1]] = True
        return mask

    @cached_property
    def facts(self) -> Keys:
        """The weights, and the keys that every row has but for the ids."""
        facts = common_keys([{r: c for r, c in keys.items() if r != "id"} for keys in self.keys])
        if self.library.weights is not None:
            facts["weight"] = Column(PARENT, "", self.library.weights)
        return facts

    def read_labels(self, column: Column) -> Array:
        """Labels as this dataset holds its own."""
        if classes := self.library.classes:
            return column.class_positions(Classes(classes))
        return np.asarray(to_quantities(column), np.float64)

    def plan_for(self, models: list[Column], options: Options, report: Report) -> Plan:
        """The stored plan for the models that are kept, and an upload's guesses for any others."""
        plan, kept = Plan.of(self.library, (), options), set(self.kept(options))
        if not plan.classes:
            return plan
        is_turned = plan.classes.find(options.positive_class or "") == 0
        if is_turned or plan.class_order != (self.options.classes or list(plan.classes.names)):
            report.note(
                "These values were read with their own `classes` and `positive_class`. The "
                "dataset keeps the parent's, also for the rows that it is asked to predict."
            )
        old = Plan.of(self.library, (m.name for m in models if m.name in kept), self.options).scales
        new = [model for model in models if model.name not in kept]
        scales = {name: options.scale_of(name) or scale for name, scale in old.items()}
        scales |= find_scales(new, plan.classes, options, report, self.options.values)
        return replace(plan, scales=scales).with_classes_of(new)


@dataclass(kw_only=True)
class Revision(Reading):
    """A changed dataset. `library` has no predictions, and `roles` are the keys of `added`."""

    kept: Bools
    """Which of the parent's rows it has. Any further rows follow those."""
    added: Predictions | None = None
    """Those of `models` on every row, or else those of `senders` on the further rows."""
    senders: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """The models that were added."""
    scales: dict[str, Scale] = field(default_factory=dict)
    """Of `added`."""
    facts: Keys
    """The weights and keys of all its rows, until it is `settled`."""
    corrected: int | None = None
    """The position of the batch that has new labels."""
    untrimmed: "Revision | None" = None
    """The same addition without `keep_rows`, if that left any out."""

    def settled(self) -> Self:
        """Checked, and with what its rows' facts and its options say."""
        library = self.library
        if library.rows < 2 or (library.classes and not np.ptp(library.labels)):
            what = "class" if library.classes else "row"
            raise InputError(f"The dataset would be left with a single {what}. It needs two.")
        library = with_facts(library, self.facts, self.options, self.report)
        library = replace(library, predictions=np.empty((0, library.rows)), benched=frozenset())
        return replace(self, library=library, facts={})

    def newest(self, count: int) -> Self:
        """With the latest rows by time, or else the last ones, in the order that they have."""
        library, kept, report = self.library, self.kept.copy(), self.report.model_copy(deep=True)
        times = read_times(self.facts["time"]) if "time" in self.facts else library.times
        order = np.arange(library.rows) if times is None else np.argsort(times, kind="stable")
        rows, inherited = np.sort(order[-count:]), int(kept.sum())
        report.note(f"The option `keep_rows` left out the oldest {library.rows - count:,} rows.")
        kept[self.kept] = np.isin(np.arange(inherited), rows)
        own = rows if self.models else rows[rows >= inherited] - inherited
        assert self.added is not None
        added, roles = self.added.take(own, axis=1), take_keys(self.roles, own)
        newest = replace(self, library=library.take(rows), facts=take_keys(self.facts, rows))
        return replace(newest, report=report, kept=kept, added=added, roles=roles)


def usable_options(
    merged: Options, own: Options, tables: list[Table], models: Sequence[str] = ()
) -> Options:
    """The options, without the inherited names of columns that the tables do not have."""
    headers = {normalise_name(column.name) for table in tables for column in table.columns}

    def present(*names: str) -> list[str]:
        return [name for name in names if normalise_name(name) in headers]

    named = {option: name for option, name in merged if option.endswith("_column") and name}
    return merged.changed(
        **{option: getattr(own, option) for option, name in named.items() if not present(name)},
        ignore_columns=own.ignore_columns or present(*merged.ignore_columns),
        keep_columns=(own.keep_columns or present(*merged.keep_columns)) + present(*models),
    )


def as_names(labels: Column, options: Options) -> Column:
    """Labels may be positions in `classes`, unless a few wrong numbers could pass for those."""
    if not options.classes or any(parse_decimal(name) is not None for name in options.classes):
        return labels
    return named_labels(labels, Classes(options.classes))
