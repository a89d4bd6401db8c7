"""The most bytes that each method holds beyond what every job does. `benchmarks.memory` checks."""

from typing import Any, NamedTuple

from qprune.engine.spec.fit_size import (
    CACHED_NUMBERS,
    MOST_ENTERING,
    MOST_GRAM_INPUTS,
    MOST_WORK_AT_ONCE,
    FitSize,
)
from qprune.engine.spec.params import AutoParams

VALUE_BYTES = 8
_COEFFICIENT_BYTES = 110
"""In a recipe, a coefficient is a Python float in a tuple, and is copied on its way to JSON."""
_LISTED_MEMBER_BYTES = 24
"""For a member of a recorded walk, with its copies in a checkpoint."""
_AUTO_TABLE_VALUES = 2**25
_AUTO_STATE_VALUES = 32
"""What a state takes beside its Q-values."""


class Shape(NamedTuple):
    """What a job's memory depends on."""

    rows: int
    outputs: int
    model_values: int
    """The values that the method holds for one model's predictions."""
    candidates: int
    max_members: int
    max_states: int
    params: dict[str, Any]
    """Resolved."""

    @property
    def candidates_bytes(self) -> int:
        return self.candidates * self.model_values * VALUE_BYTES

    @property
    def largest_fit(self) -> FitSize:
        return FitSize(self.rows, min(self.candidates, self.max_members), self.outputs)

    def states(self, visits: int) -> int:
        """The size of a Q-table of subsets after that many steps."""
        return min(visits, self.max_states, 2 << min(self.candidates, 62))


def nothing(shape: Shape) -> float:
    return 0


def most_auto_states(actions: int, max_states: int) -> int:
    """`auto` holds a Q-value for every action in every state, and so may stop at fewer states."""
    return min(max_states, _AUTO_TABLE_VALUES // (actions + _AUTO_STATE_VALUES))


def auto(shape: Shape) -> float:
    shortlisted = min(shape.candidates, 192)
    # Few rows leave little to gain: the k-th member removes about 1 / k² of the loss.
    paying = max(shape.rows / 2, 2 / max(shape.params["price"], 1e-9) ** 0.5)
    steps = int(min(shape.candidates, shape.max_members, paying, 100))
    states = shape.states(shape.params["episodes"] * steps)
    table = most_auto_states(shortlisted, states) * (shortlisted + _AUTO_STATE_VALUES)
    # Five folds' Hessians are summed at once, and each has a row for each class's intercept too.
    hessians = 15 * (min(shape.candidates, 300) + shape.outputs) ** 2
    return 1.5 * shape.candidates_bytes + (hessians + 2 * table) * VALUE_BYTES


def cascade(shape: Shape) -> float:
    """It runs `auto` first. Then each subset has a fit, and a regret, bin and return a row."""
    subsets, sampled = 1 << min(shape.candidates, 8), min(shape.rows, 5_000)
    lattice = subsets * (
        1.5 * sampled * VALUE_BYTES + 2 * shape.outputs * _COEFFICIENT_BYTES + 5000
    )
    # The estimate holds the front's predictions as float32, and a checkpoint copies them.
    front = 13 * shape.rows * shape.outputs * VALUE_BYTES
    return auto(shape._replace(params=AutoParams().model_dump())) + lattice + front


def eprl(shape: Shape) -> float:
    states = shape.states(shape.params["episodes"] * shape.candidates)
    return 150 * states + _subsets(shape, states, walks=shape.params["episodes"])


def lattice(shape: Shape) -> float:
    states = shape.states(shape.params["steps"])
    return (700 + shape.candidates / 7) * states + _subsets(shape, states, walks=states)


def all_models(shape: Shape) -> float:
    return _l2_fit(shape.largest_fit) if shape.params["combiner"] == "logistic" else 0


def stacking(shape: Shape) -> float:
    size = shape.largest_fit
    if shape.params["penalty"] == "l2":
        return _l2_fit(size)
    free = min(size.inputs, 2 * size.rows + MOST_ENTERING)
    values = 2 * free * size.rows + free**2
    return 2 * shape.candidates_bytes + values * VALUE_BYTES + _recipe(size)


def effective_voting(shape: Shape) -> float:
    return int(shape.candidates * shape.params["folds"] * VALUE_BYTES)


def model_trees(shape: Shape) -> float:
    inputs, nodes = min(shape.candidates * shape.outputs, 255), min(shape.rows / 2, 511)
    return 3.5 * shape.candidates_bytes + shape.outputs * nodes * (3000 + 20 * inputs)


def _subsets(shape: Shape, states: int, walks: int) -> float:
    """The best subset of each size and, for the `logistic` combiner, the fits."""
    size = shape.largest_fit
    record = size.members * min(size.members / 2, walks + 1) * _LISTED_MEMBER_BYTES
    if shape.params["combiner"] != "logistic":
        return record
    coefficients = size.inputs * size.outputs
    cached = min(CACHED_NUMBERS, states * coefficients) + 2 * coefficients
    # Each cached fit has a key, a copy in the checkpoint and, if binary, a warm start.
    cache = 6 * cached * VALUE_BYTES + 300 * min(states, CACHED_NUMBERS / 2)
    # The front is thinned to an allowance, but keeps a few subsets of any size.
    allowance = min(2000 * size.outputs**2, CACHED_NUMBERS)
    on_front = min(size.members / 2 * coefficients, 7 * coefficients + allowance)
    return record + cache + _l2_fit(size) + on_front * _COEFFICIENT_BYTES


def _l2_fit(size: FitSize) -> float:
    """It also covers the fits of fewer members, which may be small when this one is not."""
    at_once = min(size.inputs * size.rows, MOST_WORK_AT_ONCE / 100)
    if size.outputs > 1:
        at_once = min(at_once, MOST_WORK_AT_ONCE / 600 / size.outputs)
    gram = min(size.inputs, MOST_GRAM_INPUTS) ** 2
    values = 3.5 * max(at_once, size.block_rows * size.inputs) + 5 * gram
    return (values + 16 * size.inputs * size.outputs) * VALUE_BYTES + _recipe(size)


def _recipe(size: FitSize) -> float:
    return size.inputs * size.outputs * _COEFFICIENT_BYTES
