"""A model tree in a recipe: a regression tree with linear leaves. It needs only numpy."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from qprune.engine.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Split:
    """Go to node `above` if the input is above `cut`, and else to node `below`."""

    input: int
    cut: float
    below: int
    above: int


@dataclass(frozen=True, kw_only=True)
class Leaf:
    """The intercept, plus each of the inputs times its slope."""

    intercept: float
    inputs: tuple[int, ...]
    slopes: tuple[float, ...]


Tree: TypeAlias = tuple[Split | Leaf, ...]
"""Node 0 is the root, and a node comes before its children."""


def evaluate(tree: Tree, x: Floats) -> Floats:
    """The tree's value for each row of `x` [rows, inputs]."""
    values = np.empty(len(x))
    reaching = {0: np.arange(len(x))}
    for position, node in enumerate(tree):
        rows = reaching.pop(position)
        if isinstance(node, Split):
            above = x[rows, node.input] > node.cut
            reaching[node.below], reaching[node.above] = rows[~above], rows[above]
        else:
            inputs = x[rows[:, None], np.array(node.inputs, np.intp)]
            values[rows] = node.intercept + inputs @ np.array(node.slopes)
    return values
