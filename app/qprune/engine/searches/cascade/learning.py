"""Q-learning of when to stop and which model to run next, with every row as an episode.

A state is the subset that has run, as a bit mask over the pool, with the bin of its answer's
doubt. Running a model is rewarded with minus the price of its cost, and stopping with minus the
regret. Every model's prediction is known on every row, so every action can be replayed in every
state and nothing has to be explored.
"""

from bisect import bisect, bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.recipe.cascade import rule_positions
from qprune.engine.searches.auto.features import products

STOP = -1
_STEP_PRICE = 0.0003
"""Of running any model, so that a free one is not run for nothing."""
_QUANTILES = (0.2, 0.4, 0.55, 0.7, 0.8, 0.88, 0.95)
"""Of the doubt, where the bins end. They are narrow where most of the regret is."""
BINS = len(_QUANTILES) + 1
_BIN_NUMBERS = np.arange(BINS, dtype=np.uint8)[:, None]
_THREE_DIGITS = Context(prec=3, rounding=ROUND_CEILING)


class Subset(NamedTuple):
    """Some models that have run, and how their answer fares on each row."""

    cost: float
    bounds: list[float]
    """The largest doubt of each bin. The last is 1."""
    doubts: Floats
    bins: Ints
    visits: Ints
    """How many rows each bin has."""
    regrets: Floats | None
    """None for the empty subset, which has no answer to stop with."""


class Values(NamedTuple):
    """The Q-values of one subset."""

    state: Subset
    actions: list[int]
    """`STOP`, or a position in the pool."""
    q: Floats
    """[actions, bins]"""

    @property
    def greedy(self) -> Ints:
        """The best action in each bin. Stopping wins a tie."""
        return np.asarray(np.array(self.actions).take(self.q.argmax(0)))


Table = dict[int, Values]


def _bound_above(doubt: float) -> float:
    """A bound that a person can read, and that rows' ties do not lie on."""
    return float(_THREE_DIGITS.create_decimal(doubt + 1e-9))


def subset_of(cost: float, doubts: Floats, regrets: Floats | None) -> Subset:
    """Bin the doubts."""
    at = np.sort(doubts)[(np.array(_QUANTILES) * len(doubts)).astype(int)]
    rounded = set(map(_bound_above, at.tolist()))
    largest = doubts.max()
    bounds = [*sorted(bound for bound in rounded if bound < largest), 1.0]
    bins = rule_positions(bounds, doubts)
    visits = np.bincount(bins, minlength=len(bounds)).clip(1)
    regrets = None if regrets is None else regrets.astype(np.float32)
    return Subset(cost, bounds, doubts, bins, visits, regrets)


def learn(subsets: Mapping[int, Subset], allowed: int, cost_price: float) -> Table:
    """Q(s, a) ← the mean, over the rows in s, of the reward + the greedy return from s′.

    An action only adds a model, so one sweep from the largest subset down converges. The return is
    the row's own, not max Q(s′, ·), because a bin forgets what the earlier bins said of the row.
    """
    table: Table = {}
    rows = np.arange(len(subsets[0].bins))
    # By mask, and last of stopping. They count from the episode's start, so no reward is added.
    returns = np.empty((max(subsets) + 2, len(rows)), np.float32)
    for mask in sorted((mask for mask in subsets if mask & allowed == mask), reverse=True):
        state = subsets[mask]
        actions = [model for model in positions(allowed & ~mask) if mask | 1 << model in subsets]
        after = [mask | 1 << model for model in actions]
        paid = cost_price * state.cost + _STEP_PRICE * mask.bit_count()
        if state.regrets is not None:
            np.subtract(-paid, state.regrets, out=returns[STOP])
            actions, after = [STOP, *actions], [STOP, *after]
        targets = returns.take(after, 0)
        in_bin = state.bins == _BIN_NUMBERS[: len(state.bounds)]
        q = products(targets, in_bin.astype(np.float32)) / state.visits + paid
        table[mask] = Values(state, actions, q)
        returns[mask] = targets.take((q.argmax(0) * len(rows)).take(state.bins) + rows)
    return table


def play(table: Table) -> tuple[float, Floats, list[int]]:
    """The greedy policy's mean regret, each row's cost, and the models that run, rarest first."""
    count = len(table[0].state.bins)
    costs, regret = np.empty(count), 0.0
    arrivals, runs = {0: [np.arange(count)]}, Counter[int]()
    while arrivals:
        mask = min(arrivals)
        state, greedy = table[mask].state, table[mask].greedy
        rows = np.concatenate(arrivals.pop(mask))
        actions = greedy.take(state.bins.take(rows))
        for action in sorted(set(greedy.tolist())):
            taking = rows[actions == action]
            if action == STOP:
                assert state.regrets is not None
                costs[taking] = state.cost
                regret += float(state.regrets[taking].sum(dtype=np.float64))
            elif len(taking):
                arrivals.setdefault(mask | 1 << action, []).append(taking)
                runs[action] += len(taking)
    return regret / count, costs, sorted(sorted(runs), key=runs.__getitem__)


def _first_mask(table: Table) -> int:
    """The first subset that has an answer to stop with."""
    return 0 if table[0].state.regrets is not None else 1 << int(table[0].greedy[0])


def with_threshold(table: Table, threshold: float) -> Table:
    """Rows stop after the first stage up to this doubt. The others run their bin's best model.

    Prices of cost move whole bins of rows, and leave some budget over. This can lie anywhere.
    """
    state, actions, q = table[first := _first_mask(table)]
    above = bisect(state.bounds, threshold)
    bounds, q = [threshold, *state.bounds[above:]], np.hstack([q[:, :1], q[:, above:]])
    q[0] = -np.inf
    q[0, 0] = np.inf
    state = state._replace(bounds=bounds, bins=rule_positions(bounds, state.doubts))
    return table | {first: Values(state, actions, q)}


def lowest_threshold(table: Table, fits: Callable[[Floats], bool]) -> float | None:
    """The lowest at which the rows' costs fit, if there is one that lets some row go on."""
    state = table[_first_mask(table)].state
    costs, doubts = play(with_threshold(table, -1.0))[1], np.sort(state.doubts)

    def fits_from(doubt: float) -> bool:
        return fits(np.where(state.doubts > _bound_above(doubt), costs, state.cost))

    threshold = _bound_above(doubts[bisect_left(doubts[:-1], True, key=fits_from)])
    return threshold if threshold < doubts[-1] else None


def positions(mask: int) -> list[int]:
    """The positions in the pool of a mask's models."""
    return [position for position in range(mask.bit_length()) if mask >> position & 1]


def mask_of(chosen: Iterable[int]) -> int:
    return sum(1 << position for position in chosen)
