"""A recipe as one SELECT from the table `predictions`."""

from dataclasses import replace
from itertools import chain

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.errors import InputError
from qprune.export.formulas import Formulas
from qprune.export.members import input_names, read_members
from qprune.export.query import Query
from qprune.text import is_storable

_POSTGRES_NAME_BYTES = 63


def to_sql(recipe: Recipe, id_column: str | None, dialect: str) -> str:
    """A row with an invalid input, or with no answer, gets NULL in every column but its id."""
    query = Query(dialect, id_column)
    if recipe.stages:
        raise InputError(
            "A cascade has no SQL export: a query reads predictions that are already made, so it "
            "would save no work. Export `python`, or run a job with the method 'auto' for SQL."
        )
    if recipe.missing != "keep" or recipe.coefficients or not COMBINERS[recipe.combiner].takes_gaps:
        recipe = replace(recipe, missing="refuse", stand_ins=())
    ids = [] if id_column is None else [id_column]
    names = ["prediction", *(f"probability_{name}" for name in recipe.classes or ())]
    if recipe.quantiles:
        names = [f"quantile_{level}" for level in recipe.quantiles]
    _check_names([*ids, *names])
    _check_names([*ids, *chain(*input_names(recipe).values())])
    members, valid, factor = read_members(query, recipe)
    combined = Formulas(query, recipe, factor).combined(members)
    values = query.columns("combined", (f"CASE WHEN {valid} THEN {own} END" for own in combined))
    if recipe.classes is not None:
        p = [f"(1 - {values[0]})", *values] if len(values) == 1 else values
        values = [f"CASE WHEN {p[-1]} IS NOT NULL THEN {_decision(query, recipe, p)} END", *p]
    elif recipe.quantiles:  # sorted, so that the levels never cross
        values = [query.ranked(values, rank) for rank in range(len(values))]
    return query.select(dict(zip(names, values, strict=True)))


def _decision(query: Query, recipe: Recipe, p: list[str]) -> str:
    names = [query.text(name) for name in recipe.classes or ()]
    if recipe.error_costs is not None:
        # Each decision's expected cost less 1, so that an error that costs 1 needs no term.
        extras, terms = recipe.cost_matrix().T - 1, np.array(p, object)
        costs = [query.dot(own[own != 0].tolist(), terms[own != 0]) for own in extras]
        return query.first_at(0, costs, names)
    if recipe.task == "multiclass":
        return query.first_at(-1, p, names)
    threshold = 0.5 if recipe.threshold is None else recipe.threshold
    return f"CASE WHEN {p[1]} > {threshold} THEN {names[1]} ELSE {names[0]} END"


def _check_names(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if not name or not is_storable(name):
            raise InputError(f"SQL cannot name a column {name!r}. Rename it, or export `python`.")
        key = name.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore").encode().lower()
        if key in seen:
            raise InputError(
                f"The columns {seen[key]!r} and {name!r} would have the same name in SQL, because "
                f"Postgres cuts a name to {_POSTGRES_NAME_BYTES} bytes and SQLite ignores case. "
                "Give the models or classes shorter names that differ, or export `python`."
            )
        seen[key] = name
