"""A model tree in a recipe: a regression tree with linear leaves."""

from dataclasses import dataclass
from typing import TypeAlias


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
