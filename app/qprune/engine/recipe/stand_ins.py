"""Which models each row uses, when some members are absent."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints, Predictions, gap_rows

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

COST_TOLERANCE = 1 + 1e-9
"""A row's cost may be this many times its limit, so that rounding never turns a stand-in away."""


class Outcome(NamedTuple):
    """What an ensemble did with some rows."""

    combined: Floats
    """NaN on a row that has no answer."""
    ran: Bools
    """[rows, lineup]: whose predictions each row used."""
    absent: Bools
    """[rows, lineup]: whose predictions each row asked for in vain."""


def needs(recipe: "Recipe") -> Bools:
    """[lineup, models]: what each of the lineup runs. Inputs that none claims count for all."""
    own = [{member.model, *member.requires} for member in recipe.lineup]
    claimed = set().union(*own)
    models = sorted(claimed | set(recipe.requires))
    return np.array([[m in names or m not in claimed for m in models] for names in own])


def fill_in(
    recipe: "Recipe", columns: list[Predictions], read: Callable[[str, Ints], Predictions]
) -> tuple[list[Predictions], Bools, Bools]:
    """The members' columns and then the stand-ins', with `Outcome.ran` and `Outcome.absent`.

    `read` gives a stand-in's predictions on rising rows, and is asked only for those that need it.
    """
    columns, wanted = list(columns), len(columns)
    ran, absent = np.zeros((2, len(recipe.lineup), len(columns[0])), bool).transpose(0, 2, 1)
    for i, column in enumerate(columns):
        absent[:, i] = gap_rows(column)
        ran[:, i] = ~absent[:, i]
    costs = np.array([member.cost or 0.0 for member in recipe.lineup])
    short = np.flatnonzero(absent.any(1))
    for i, stand_in in enumerate(recipe.stand_ins, wanted):
        rows = short = short[ran[short].sum(1) < wanted]
        if recipe.max_row_cost is not None:
            rows = rows[ran[rows] @ costs + costs[i] <= recipe.max_row_cost * COST_TOLERANCE]
        if recipe.max_row_size is not None:
            runs = needs(recipe)
            rows = rows[(ran[rows] @ runs | runs[i]).sum(1) <= recipe.max_row_size]
        values = np.empty(columns[0].shape)
        columns.append(values)
        if len(rows):
            values[rows] = own = np.asarray(read(stand_in.model, rows))
            absent[rows, i] = gap_rows(own)
            ran[rows, i] = ~absent[rows, i]
    return columns, ran, absent


def rescaled(weights: Array, total: float) -> Floats:
    """Weights [models, rows] that sum to `total` on each row. NaN where no factor does that."""
    with np.errstate(all="ignore"):
        factor = total / weights.sum(0)
    return np.asarray(weights * np.where((factor > 0) & (factor < np.inf), factor, np.nan))
