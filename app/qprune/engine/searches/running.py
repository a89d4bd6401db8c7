"""For kernels: what starts to run when a model joins an ensemble."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.scoring.jit import kernel
from qprune.engine.spec.limits import Limits


class Budget(NamedTuple):
    """The limits as arrays. Model m reads `inputs[starts[m]:starts[m + 1]]`."""

    starts: Ints
    inputs: Ints
    costs: Floats
    max_members: int
    max_cost: float
    included: Bools
    """The models that run in every ensemble."""
    started: Ints
    """Room for a kernel to list the models that it has started."""


def budget_of(limits: Limits) -> Budget:
    models = np.arange(len(limits.names))
    inputs = [limits.inputs.get(model, ()) for model in models.tolist()]
    starts = np.cumsum([0, *map(len, inputs)])
    flat = np.array([m for of_model in inputs for m in of_model], np.int64)
    included = np.isin(models, list(limits.running(limits.include)))
    return Budget(starts, flat, limits.costs, limits.max_members, limits.max_cost, included, models)


@kernel
def start_running(budget: Budget, model: int, running: Bools) -> tuple[int, float]:
    """Mark a model and all that it needs as running. Returns the size and cost that this adds."""
    if running[model]:
        return 0, 0.0
    running[model], budget.started[0] = True, model
    size, done, cost = 1, 0, 0.0
    while done < size:
        reader = budget.started[done]
        done, cost = done + 1, cost + budget.costs[reader]
        for i in range(budget.starts[reader], budget.starts[reader + 1]):
            needed = budget.inputs[i]
            if not running[needed]:
                running[needed], budget.started[size] = True, needed
                size += 1
    return size, cost


@kernel
def would_add(budget: Budget, model: int, running: Bools) -> tuple[int, float]:
    """The same size and cost, with `running` left as it was."""
    if budget.starts[model] == budget.starts[model + 1]:
        return (0, 0.0) if running[model] else (1, budget.costs[model])
    size, cost = start_running(budget, model, running)
    for i in range(size):
        running[budget.started[i]] = False
    return size, cost
