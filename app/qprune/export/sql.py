"""A recipe as one SELECT from the table `predictions`, for Postgres and SQLite."""

from dataclasses import replace
from decimal import Decimal

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.recipe.inputs import ROUNDING, WIDEST_SUM_TOLERANCE, class_key
from qprune.errors import InputError
from qprune.export import query as sql
from qprune.export.formulas import FORMULAS, Members, trimmed
from qprune.export.query import Query
from qprune.export.stand_ins import fill_in, is_gap
from qprune.text import is_storable

_POSTGRES_NAME_BYTES = 63


def to_sql(recipe: Recipe, id_column: str | None = None) -> str:
    """A row with an invalid input, or with no answer, gets NULL in every column but its id."""
    if recipe.missing != "keep" or recipe.coefficients or not COMBINERS[recipe.combiner].takes_gaps:
        recipe = replace(recipe, missing="refuse", stand_ins=())
    ids = [] if id_column is None else [id_column]
    names = ["prediction", *(f"probability_{name}" for name in recipe.classes or ())]
    if recipe.quantiles:
        names = [f"quantile_{level}" for level in recipe.quantiles]
    _check_names([*ids, *names])
    query = Query()
    members = _read_members(query, recipe, ids)
    formula = _bounded if recipe.is_bounded else _combined
    combined = formula(query, recipe, members)
    values = query.step("combined", [f"CASE WHEN valid THEN {value} END" for value in combined])
    if recipe.classes is not None:
        probabilities = [f"(1 - {values[0]})", *values] if len(values) == 1 else values
        values = [_decision(recipe, probabilities), *probabilities]
    elif recipe.quantiles:  # sorted, so that the levels never cross
        values = [sql.ranked(values, rank) for rank in range(len(values))]
    outputs = zip([*query.carried[: len(ids)], *values], [*ids, *names], strict=True)
    return query.select(f"{value} AS {sql.identifier(name)}" for value, name in outputs)


def _decision(recipe: Recipe, p: list[str]) -> str:
    names = [sql.text(name) for name in recipe.classes or ()]
    if recipe.error_costs is not None:
        costs = [sql.dot(column, p) for column in recipe.cost_matrix().T.tolist()]
        return f"CASE WHEN valid THEN {sql.first_equal(sql.ranked(costs, 0), costs, names)} END"
    if recipe.task == "multiclass":
        return sql.first_equal(sql.ranked(p, -1), p, names)
    threshold = 0.5 if recipe.threshold is None else recipe.threshold
    return sql.first_equal(f"{p[1]} > {threshold}", ["FALSE", "TRUE"], names)


def _read_members(query: Query, recipe: Recipe, ids: list[str]) -> Members:
    """Each member's numbers or probabilities. From here on, the query carries the flag `valid`."""
    classes, scales = recipe.classes or (), recipe.uploaded_scales()
    outputs = recipe.quantiles or classes
    suffixes = [f"_{output}" for output in outputs] if recipe.row_shape else [""]
    names = {
        model: [model] if scale == "labels" else [model + suffix for suffix in suffixes]
        for model, scale in scales.items()
    }
    _check_names([*ids, *(name for own in names.values() for name in own)])
    inputs = [
        _from_label(_column(model), classes)
        if scale == "labels"
        else [_number(_column(name)) for name in names[model]]
        for model, scale in scales.items()
    ]
    gaps = {
        f"gap_{i}": is_gap(list(map(_column, names[model])), are_labels=scale == "labels")
        for i, (model, scale) in enumerate(scales.items())
        if recipe.missing == "keep"
    }
    carried = ({"row_id": _column(ids[0])} if ids else {}) | gaps
    members = query.step_by_member("input", inputs, [f"{e} AS {n}" for n, e in carried.items()])
    query.carried += carried
    if classes:
        members = _to_probabilities(query, members, list(scales.values()))
    negative = [model for model in recipe.negative_members if scales.get(model) != "labels"]
    members = [
        [f"(1 - {member[0]})"] if model in negative else member
        for model, member in zip(scales, members, strict=True)
    ]
    sums = [sql.total(member) for member in members]
    check = f"abs({{}} - 1) <= {WIDEST_SUM_TOLERANCE}" if len(classes) > 2 else "{} IS NOT NULL"
    checks = [check.format(total) for total in sums]
    if gaps:
        checks = [f"({gap} OR {own})" for gap, own in zip(gaps, checks, strict=True)]
    valid = sql.total(checks, " AND ")
    members = query.step_by_member("member", members, keep=[f"{valid} AS valid"])
    query.carried.append("valid")
    return fill_in(query, recipe, members, list(gaps)) if gaps else members


def _combined(query: Query, recipe: Recipe, members: Members) -> list[str]:
    if recipe.trim is not None:
        members = trimmed(query, members, recipe.trim)
    return FORMULAS[recipe.combiner](query, recipe, members)


def _bounded(query: Query, recipe: Recipe, members: Members) -> list[str]:
    """The combiner's formula within the bounds, which give way to a member that crosses them."""
    values = [value for (value,) in members]
    query.carried += values
    combined = _combined(query, recipe, members)
    for bound, own_rank, members_rank in ((recipe.lower_bound, -1, 0), (recipe.upper_bound, 0, -1)):
        if bound is not None:
            own = sql.as_float(bound)
            limit = sql.ranked([*(f"COALESCE({v}, {own})" for v in values), own], members_rank)
            combined = [sql.ranked(query.step("bound", [*combined, limit]), own_rank)]
    return combined


def _column(name: str) -> str:
    # Without the table's name, SQLite would read a missing column's name as a string.
    return f"predictions.{sql.identifier(name)}"


def _number(column: str) -> str:
    """NULL unless it is a finite number. SQLite would cast any other text to 0."""
    value = sql.as_float(column)
    return (
        f"CASE WHEN {value} <> {column} THEN NULL WHEN abs({value}) < {sql.NEGLIGIBLE} THEN 0 "
        f"WHEN abs({value}) < 1e300 THEN {value} END"
    )


def _from_label(column: str, classes: tuple[str, ...]) -> list[str]:
    """1 for the class that the column names, and 0 for the others. An exact match wins."""
    label = f"CAST({column} AS TEXT)"
    cases = [f"WHEN {label} = {sql.text(name)} THEN {k}" for k, name in enumerate(classes)]
    cases += [
        f"WHEN lower(trim({label})) IN ({', '.join(map(sql.text, _spellings(name)))}) THEN {k}"
        for k, name in enumerate(classes)
    ]
    position = f"CASE {' '.join(cases)} END"
    if len(classes) == 2:
        return [sql.as_float(position)]
    return [sql.as_float(f"CAST({position} = {k} AS INTEGER)") for k in range(len(classes))]


def _spellings(name: str) -> list[str]:
    key = class_key(name)
    if not isinstance(key, Decimal) or key != int(key):
        return [str(key)]
    return [f"{int(key)}", f"{int(key)}.0", *{0: ["false"], 1: ["true"]}.get(int(key), [])]


def _to_probabilities(query: Query, members: Members, scales: list[str | None]) -> Members:
    if len(members[0]) > 1 and "logits" in scales:
        inputs = [column for member in members for column in member]
        tops = query.step("largest", [sql.ranked(member, -1) for member in members], keep=inputs)
        shifted = [
            [sql.exp(f"{z} - {top}") for z in member] if scale == "logits" else member
            for member, scale, top in zip(members, scales, tops, strict=True)
        ]
        members = query.step_by_member("odds", shifted)
    probabilities = [
        [_probability(value, member, scale) for value in member]
        for member, scale in zip(members, scales, strict=True)
    ]
    return query.step_by_member("probability", probabilities)


def _probability(value: str, member: list[str], scale: str | None) -> str:
    if scale == "logits" and len(member) == 1:
        return f"1 / (1 + {sql.exp(f'-{value}')})"
    if scale == "logits":
        return f"{value} / {sql.total(member)}"
    p = f"{value} / 100" if scale == "percentages" else value
    return f"CASE WHEN {p} BETWEEN {-ROUNDING} AND {1 + ROUNDING} THEN {sql.clip(p, 0, 1)} END"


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
