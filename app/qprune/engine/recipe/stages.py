"""A cascade's table."""

from dataclasses import dataclass

from qprune.engine.recipe.file import unwritten

CASCADE_FORMAT = 4
"""Of a recipe with `stages`, whether or not it has `error_costs`."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Up to this doubt, run that model, or stop if there is none."""

    doubt: float
    run: str | None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """The answer after some members have run, in any order, and what to do next."""

    after: tuple[str, ...]
    weights: tuple[float, ...]
    """In the order of `after`. With `intercepts` and the recipe's `clip`, as in `log_linear`."""
    intercepts: tuple[float, ...]
    rules: tuple[Rule, ...]
    """In rising order of doubt. The last one has the doubt 1."""
    correction: tuple[tuple[float, ...], ...] | None = unwritten(None)
    """As a `log_linear` recipe's, for the models in `after`."""
