"""What `auto`'s agent acts in. A state is a subset of the shortlist, and an action adds a model."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.gains import Gains

_LEAST_GAIN = 1e-9
_COST_SHARE = 0.1
"""With costs and no limit, a model of average cost pays this share of the price in addition."""


class Outcomes(NamedTuple):
    """Of each of some subsets."""

    objectives: Floats
    """The gain, less the price of every model that must run."""
    gains: Floats
    sizes: Floats
    costs: Floats
    rewards: Floats
    """[subsets, models]: for adding each model; −∞ if that breaks a limit or does not pay."""


class Environment:
    """The shortlisted `models` start with the `include` set, from which every episode starts."""

    def __init__(self, problem: Problem, gains: Gains, models: Ints, price: float) -> None:
        self._gains, self._price, self._limits = gains, price, problem.limits
        limits, spec = problem.limits, problem.spec
        self.start = np.arange(len(limits.include))
        costs = limits.costs
        self.own_costs = costs[models] if spec.max_cost is not None else None
        """If they are limited."""
        mean_cost = costs[list(limits.candidates)].mean() if problem.library.costs else 0
        unlimited = spec.max_cost is None and spec.max_members is None
        self._cost_price = _COST_SHARE * price / mean_cost if mean_cost > 0 and unlimited else 0.0

        needs = models[:, None] == np.arange(len(costs))
        for position, model in enumerate(models.tolist()):
            if problem.summary.models[model].requires:
                needs[position, list(limits.running([model]))] = True
        is_shared, loads = needs.sum(0) > 1, np.array([np.ones(len(costs)), costs])
        self._own_loads = (loads * ~is_shared) @ needs.T
        """[size or cost, shortlist]: what runs for one model alone. Stacked ones share the rest."""
        self._needs, self._shared_loads = needs[:, is_shared], loads[:, None, is_shared]

    def outcomes(self, subsets: Ints) -> Outcomes:
        """Of subsets [count, size]."""
        gains, added_gains = self._gains.of(subsets)
        loads, added_loads = self._own_loads[:, subsets].sum(2), self._own_loads[:, None]
        if self._needs.size:
            running = self._needs[subsets].any(1)
            loads = loads + (self._shared_loads * running).sum(2)
            added_loads = added_loads + (self._shared_loads * ~running) @ self._needs.T
        (sizes, costs), (added_sizes, added_costs) = loads, added_loads
        rewards = added_gains - (self._price * added_sizes + self._cost_price * added_costs)
        # Even a model that runs already must gain a part of its price.
        is_open = (rewards > 0) & (added_gains > max(_LEAST_GAIN, self._price / 4))
        is_open &= added_sizes <= self._limits.max_members - sizes[:, None]
        if self.own_costs is not None:
            is_open &= costs[:, None] + added_costs <= self._limits.max_cost
        objectives = gains - self._price * sizes - self._cost_price * costs
        return Outcomes(objectives, gains, sizes, costs, np.where(is_open, rewards, -np.inf))
