"""The few models among which a cascade chooses, since it has a state for each subset of them."""

from collections import defaultdict

import numpy as np

from qprune.engine.arrays import Ints, Members
from qprune.engine.searches.auto.gains import Gains
from qprune.engine.spec.limits import Limits

_COST_PRICES = (0.0003, 0.001, 0.004, 0.016, 0.06, 0.25)
"""For a whole budget's worth of cost, in shares of the loss: from careless to very thrifty."""
_MEMBER_PRICE = 0.001
_LONGEST_PATH = 12


def ranked_models(gains: Gains, models: Ints, limits: Limits, budget: float) -> Members:
    """The shortlisted `models` that come early on greedy paths, the earliest first.

    A path starts from `include`, or else with a model that every row can afford.
    """
    votes: dict[int, float] = defaultdict(float)
    for cost_price in _COST_PRICES:
        path = np.arange(len(limits.include))
        for place in range(1, _LONGEST_PATH):
            members = tuple(models[path].tolist())
            costs = np.array(limits.with_each(members)[1])[models] - limits.cost(members)
            rewards = gains.of(path[None])[1][0]
            rewards = rewards - cost_price * costs / budget - _MEMBER_PRICE
            rewards[path] = -np.inf
            if not members:
                rewards[~np.isin(models, limits.pool)] = -np.inf
            elif rewards.max() <= 0:
                break
            path = np.append(path, rewards.argmax())
            votes[int(models[path[-1]])] += 1 / place
    return tuple(sorted(votes, key=lambda model: -votes[model]))
