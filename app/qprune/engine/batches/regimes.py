"""Sorting batches into regimes: sets that agree with each other."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from qprune.engine.arrays import Floats

ENOUGH_ROWS = 20
"""Fewer can neither confirm a change nor refute it."""


@dataclass
class Regimes:
    """Of positions among the batches. A batch that is in none was a passing fault."""

    current: list[int]
    earlier: list[list[int]] = field(default_factory=list)
    pending: list[int] = field(default_factory=list)
    """The newest batches, if they differ from the current regime and nothing has confirmed them."""

    def move_to(self, regime: list[int]) -> None:
        self.earlier = [other for other in (*self.earlier, self.current) if other is not regime]
        self.current, self.pending = regime, []


def find_regimes(
    batches: list[int],
    sums: Floats,
    distance: Callable[[Floats, Floats], Floats],
    may_follow: Callable[[list[int], list[int]], bool] = lambda old, new: True,
) -> Regimes:
    """Replay the batches in order. One that differs starts a regime if the next agrees with it.

    `sums` is [all batches, columns, terms], and `distance` compares two totals of it.
    `may_follow(old, new)` can refuse a new regime, which then stays pending.
    """

    def apart(old: list[int], new: list[int]) -> float:
        return float(distance(sums[old].sum(0), sums[new].sum(0)))

    # Until the first change, each batch is compared with all before it, which one call can do.
    differs = distance(sums[batches].cumsum(0)[:-1], sums[batches[1:]]) > 1
    agreeing = 1 + int(np.append(differs, True).argmax())
    found = Regimes(batches[:agreeing])
    new: list[int] = []
    for batch in batches[agreeing:]:
        new.append(batch)
        if found.pending and sums[new, :, 0].sum(0).max() < ENOUGH_ROWS:
            continue
        nearest = found.current
        if found.pending and may_follow(nearest, new) and not may_follow(nearest, found.pending):
            found.pending = []  # Sound rows do not confirm broken ones, however alike they look.
        if found.pending or apart(nearest, new) > 1:
            known = filter(None, [found.current, *found.earlier, found.pending])
            nearest = min(known, key=lambda regime: apart(regime, new))
        if apart(nearest, new) > 1:
            found.pending = new
        else:
            nearest += new
            if nearest is not found.pending or may_follow(found.current, nearest):
                found.move_to(nearest)
        new = []
    if found.pending:
        found.pending += new
    elif len(found.current) > 2:  # A slow change shows only in several batches together.
        totals = sums[found.current].cumsum(0)
        distances = distance(totals[:-2], totals[-1] - totals[:-2])
        old, recent = (part.tolist() for part in np.split(found.current, [distances.argmax() + 1]))
        if distances.max() > 1 and may_follow(old, recent):
            found.current = old
            found.move_to(recent)
    return found
