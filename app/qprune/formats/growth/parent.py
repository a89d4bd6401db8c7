"""What a change needs to know of a dataset, and what it makes of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qprune.engine.arrays import Bools, Predictions
from qprune.engine.library import Library
from qprune.errors import InputError
from qprune.formats.assembly.library import Reading, with_facts
from qprune.formats.assembly.plan import Plan
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.row_keys import PARENT, Keys, common_keys
from qprune.formats.tables.table import Column, Role, text_cells

GROWN = "The grown dataset"
FACTS: dict[Role, str] = {"weight": "weights", "group": "groups", "time": "times"}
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

    def labels(self) -> Column:
        labels, classes = self.library.labels, self.library.classes
        return Column(PARENT, "", text_cells(list(classes)).take(labels) if classes else labels)

    @cached_property
    def sampled(self) -> Bools:
        """The rows on which added models are compared with these. Each class has its share."""
        library, mask = self.library, np.zeros(self.library.rows, bool)
        width = len(library.models) * max(1, len(library.classes), len(library.quantiles))
        strata = library.labels if library.classes else np.zeros(library.rows)
        each = max(_FEWEST_SAMPLED, _SAMPLED_VALUES // width) // max(1, len(library.classes)) + 1
        for stratum in np.unique(strata):
            rows = np.flatnonzero(strata == stratum)
            mask[rows[:: len(rows) // each + 1]] = True
        return mask

    @cached_property
    def facts(self) -> Keys:
        """The weights, and the keys that every row has but for the ids."""
        facts = common_keys([{r: c for r, c in keys.items() if r != "id"} for keys in self.keys])
        if self.library.weights is not None:
            facts["weight"] = Column(PARENT, "", self.library.weights)
        return facts

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.library, self.library.models, self.options)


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
    plan: Plan
    """How `added` was read."""
    corrected: int | None = None
    """The position of the batch that has new labels."""
    untrimmed: "Revision | None" = None
    """The same addition without `keep_rows`, if that left any out."""


def settled(library: Library, facts: Keys, options: Options, report: Report) -> Library:
    """A changed library, checked, with what its rows' facts and its options say."""
    if library.classes and library.labels.min() == library.labels.max():
        raise InputError("The dataset would be left with a single class. It needs two or more.")
    if library.rows < 2:
        raise InputError("The dataset would be left with a single row. It needs two or more.")
    library = with_facts(library, facts, options, report)
    return replace(library, predictions=np.empty((0, library.rows)), benched=frozenset())
