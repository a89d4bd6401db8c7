"""A Q-table in the one form in which every search stores it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.checkpoint import unpack
from qprune.engine.results import QEntry

NO_MODEL = -1


def _none() -> Ints:
    return np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class QTable:
    """States form a tree: each is its parent with at most one model more. State 0 is the root."""

    root: list[int] = field(default_factory=list)
    """The members of state 0."""
    parents: Ints = field(default_factory=_none)
    added: Ints = field(default_factory=_none)
    """For each state, the model that it has more than its parent, or `NO_MODEL`."""
    order: list[int] | None = None
    """The model that each step decides on, if a state's depth in the tree is a step."""
    states: Ints = field(default_factory=_none)
    actions: Ints = field(default_factory=_none)
    """For each entry, the model to include. `NO_MODEL` excludes the step's model, or stops."""
    values: Floats = field(default_factory=lambda: np.empty(0))
    doubts: Floats | None = None
    """[entries, 2]: where the bin of doubt starts and ends, if that is part of a state."""

    @classmethod
    def from_checkpoint(cls, data: bytes) -> Self:
        """The table of a run's checkpoint; an empty one if its method learns none."""
        return cls(**unpack(data, only="search/q/")["search"].get("q", {}))

    def __len__(self) -> int:
        return len(self.values)

    def entries(self, models: Sequence[str], start: int = 0) -> Iterator[QEntry]:
        """The entries from `start` on, in the order in which the search first met them."""
        known: dict[int, tuple[int, list[str]]] = {0: (0, [models[m] for m in self.root])}
        for i in range(start, len(self)):
            state = ancestor = int(self.states[i])
            path = []
            while ancestor not in known:
                path.append(int(self.added[ancestor]))
                ancestor = int(self.parents[ancestor])
            depth, members = known[ancestor]
            depth += len(path)
            members = members + [models[m] for m in reversed(path) if m != NO_MODEL]
            known[state] = depth, members

            if self.actions[i] != NO_MODEL:
                verb, model = "include", models[self.actions[i]]
            elif self.order is not None:
                verb, model = "exclude", models[self.order[depth]]
            else:
                verb, model = "stop", None
            yield QEntry(
                members=members,
                step=None if self.order is None else depth,
                doubt=None if self.doubts is None else tuple(self.doubts[i].tolist()),
                action=verb if model is None else f"{verb} {model}",
                model=model,
                value=float(self.values[i]),
            )
