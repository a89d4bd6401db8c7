"""The few models among which a cascade chooses, since it has a state for each subset of them."""

from collections import defaultdict

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.searches.auto.distances import Gains, LogLinear
from qprune.engine.searches.auto.learning import one_step_gains
from qprune.engine.searches.auto.nonnegative import nonnegative
from qprune.engine.spec.limits import Limits

_COST_PRICES = (0.0003, 0.001, 0.004, 0.016, 0.06, 0.25)
"""For a whole budget's worth of cost, in shares of the loss: from careless to very thrifty."""
_MEMBER_PRICE = 0.001
_LONGEST_PATH = 12


def weights_of(gains: Gains, positions: Ints) -> Floats:
    """The weights that bring these shortlisted models nearest to the reference."""
    return nonnegative(gains.a, gains.c, positions, np.ones(len(positions), np.bool_))


class PoolProjection(LogLinear):
    """Fits subsets to the reference, most of them without a pass over the rows."""

    def fit(self, members: Members, gains: Gains, is_exact: bool) -> list[float]:
        """The weights and then the intercepts. Unless `is_exact`, those of the expansion."""
        at = np.array([self._positions[model] for model in members])
        weights = weights_of(gains, at)
        if not is_exact:
            return [
                *weights.tolist(),
                *(self._shift[:, -1] - self._shift[:, at] @ weights).tolist(),
            ]
        fitted = self.refit(members, weights)
        return [*(member.weight for member in fitted.members), *(fitted.intercepts or ())]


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
            rewards = one_step_gains(gains, path, weights_of(gains, path))
            rewards = rewards - cost_price * costs / budget - _MEMBER_PRICE
            rewards[path] = -np.inf
            if not members:
                rewards[~np.isin(models, limits.pool)] = -np.inf
            elif rewards.max() <= 0:
                break
            path = np.append(path, rewards.argmax())
            votes[int(models[path[-1]])] += 1 / place
    return tuple(sorted(votes, key=lambda model: -votes[model]))
