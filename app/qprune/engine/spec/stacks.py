"""Which models must run for which: the graph of `requires`, walked without listing each closure."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from qprune.engine.arrays import Members


class Stacks:
    """`inputs` holds the direct inputs of each stacked model, and `costs` each model's own cost."""

    def __init__(self, inputs: Mapping[int, Sequence[int]], costs: Sequence[float]) -> None:
        self.inputs, self._costs, self._cost_array = inputs, costs, np.array(costs, np.float64)
        self._members: Members = ()
        self._running: set[int] = set()
        self._newest: set[int] = set()
        """What the last of `_members` added to `_running`."""

    def running(self, members: Members) -> set[int]:
        """The members and all that they need, valid until the next call.

        It is quickest for the last subset with one more member, or with another last member.
        """
        if members == self._members:
            return self._running
        parent = members[:-1]
        if parent == self._members[:-1]:
            self._running -= self._newest
        elif parent != self._members:
            self._running = _reach(self.inputs, parent)
        self._members, self._newest = members, _reach(self.inputs, members[-1:], self._running)
        self._running |= self._newest
        return self._running

    def needing(self, models: Iterable[int]) -> set[int]:
        """The models and all that need one of them."""
        readers = defaultdict(list)
        for model, inputs in self.inputs.items():
            for needed in inputs:
                readers[needed].append(model)
        return _reach(readers, models)

    def additions(self, members: Members) -> tuple[list[int], list[float]]:
        """For every model, the size and the cost that it would add to the members.

        A model adds what its largest input does, and the rest. Sets of models are the bits of an
        integer, which is kept only until its last reader has used it.
        """
        running = self.running(members)
        sizes = [int(model not in running) for model in range(len(self._costs))]
        costs = [cost * size for cost, size in zip(self._costs, sizes, strict=True)]
        readers = Counter(needed for inputs in self.inputs.values() for needed in inputs)
        adds: dict[int, int] = {}
        for model in self._inputs_first:
            if model in running:
                continue
            inputs, below = [m for m in self.inputs[model] if m not in running], 0
            for needed in inputs:
                below |= adds.get(needed) or 1 << needed
            if inputs:
                largest = max(inputs, key=sizes.__getitem__)
                rest = below ^ (adds.get(largest) or 1 << largest)
                sizes[model] += sizes[largest] + rest.bit_count()
                costs[model] += costs[largest] + self._cost_of_bits(rest)
            if readers[model]:
                adds[model] = below | 1 << model
            for needed in inputs:
                readers[needed] -= 1
                if not readers[needed]:
                    adds.pop(needed, None)
        return sizes, costs

    @cached_property
    def _inputs_first(self) -> list[int]:
        return [m for m in TopologicalSorter(self.inputs).static_order() if m in self.inputs]

    def _cost_of_bits(self, bits: int) -> float:
        if not bits:
            return 0.0
        packed = np.frombuffer(bits.to_bytes(len(self._costs) // 8 + 1, "little"), np.uint8)
        chosen = np.unpackbits(packed, count=len(self._costs), bitorder="little")
        return float(self._cost_array[chosen.view(np.bool_)].sum())


def _reach(
    links: Mapping[int, Sequence[int]], start: Iterable[int], known: Container[int] = ()
) -> set[int]:
    """Everything that the links lead to from `start`, short of what is `known`."""
    found: set[int] = set()
    waiting = list(start)
    while waiting:
        if (model := waiting.pop()) not in found and model not in known:
            found.add(model)
            waiting += links.get(model, ())
    return found
