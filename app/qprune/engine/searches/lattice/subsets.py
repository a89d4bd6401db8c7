"""The part of the lattice of subsets that a search has met, with its Q-values."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.checkpoint import State
from qprune.engine.qtable import NO_MODEL, QTable


@dataclass(slots=True, eq=False)
class Subset:
    """A state. Its members are in the order of the first path that reached it."""

    index: int
    parent: int
    added: int
    bits: int
    merit: float
    actions: int
    """How many models the limits let it add."""
    q: dict[int, float] = field(default_factory=dict)
    """The values of the actions that have been tried. Change them with `set_q`."""
    _leader: int = NO_MODEL
    _rest: float = 0.0
    """No less than 0, or than the value of any action but the leader."""

    def set_q(self, action: int, value: float) -> None:
        self.q[action] = value
        if action != self._leader and value > self._rest:
            self._rest = value

    def leader(self) -> int | None:
        """The action whose value is positive and above all others', mostly without a search."""
        q = self.q
        if q.get(self._leader, 0.0) <= self._rest:
            if self._rest == 0 or max(q.values()) <= 0:
                self._rest = 0.0
                return None
            *_, second, self._leader = [NO_MODEL, *sorted(q, key=q.__getitem__)[-2:]]
            self._rest = max(0.0, q.get(second, 0.0))
            if q[self._leader] <= self._rest:
                return None
        return self._leader

    def max_q(self) -> float:
        """An untried action is worth 0, and so is a state with no action."""
        if (leader := self.leader()) is not None:
            return self.q[leader]
        if self._rest == 0 and len(self.q) < self.actions:
            return 0.0
        best = max(self.q.values(), default=0.0)
        return best if best > 0 or len(self.q) == self.actions else 0.0


class Subsets:
    """Finds a state by its members, whatever their order."""

    def __init__(self, root: Members) -> None:
        self._root = root
        self.all: list[Subset] = []
        self._by_bits: dict[int, Subset] = {}

    def child(self, parent: Subset, model: int) -> Subset | None:
        return self._by_bits.get(parent.bits | 1 << model)

    def add(self, parent: Subset | None, model: int, merit: float, actions: int) -> Subset:
        """A new state. The first, the root, has no parent."""
        above, bits = (0, 0) if parent is None else (parent.index, parent.bits | 1 << model)
        subset = self._by_bits[bits] = Subset(len(self.all), above, model, bits, merit, actions)
        self.all.append(subset)
        return subset

    def members(self, subset: Subset) -> Members:
        added = []
        while subset.index:
            added.append(subset.added)
            subset = self.all[subset.parent]
        return (*self._root, *reversed(added))

    def state(self) -> State:
        tables = [subset.q for subset in self.all]
        table = QTable(
            root=list(self._root),
            parents=np.array([subset.parent for subset in self.all], np.int32),
            added=np.array([subset.added for subset in self.all], np.int32),
            states=np.arange(len(tables), dtype=np.int32).repeat(list(map(len, tables))),
            actions=np.fromiter(chain.from_iterable(tables), np.int32),
            values=np.fromiter(chain.from_iterable(map(dict.values, tables)), np.float64),
        )
        return {
            "q": vars(table),
            "merits": np.array([subset.merit for subset in self.all]),
            "actions": np.array([subset.actions for subset in self.all], np.int32),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        table = QTable(**state["q"])
        subsets = cls(tuple(table.root))
        columns = table.parents, table.added, state["merits"], state["actions"]
        for parent, model, merit, actions in zip(*(c.tolist() for c in columns), strict=True):
            subsets.add(None if model == NO_MODEL else subsets.all[parent], model, merit, actions)
        entries = table.states.tolist(), table.actions.tolist(), table.values.tolist()
        for index, action, value in zip(*entries, strict=True):
            subsets.all[index].set_q(action, value)
        return subsets
