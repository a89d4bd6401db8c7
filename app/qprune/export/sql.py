"""A recipe as one SELECT from the table `predictions`."""

from dataclasses import replace
from decimal import Decimal
from itertools import chain

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.recipe.inputs import ROUNDING, WIDEST_SUM_TOLERANCE, class_key
from qprune.errors import InputError, unknown
from qprune.export import query as sql
from qprune.export.dialects import DIALECTS
from qprune.export.formulas import FORMULAS, Members, trimmed
from qprune.export.query import Query
from qprune.export.stand_ins import fill_in, is_gap
from qprune.text import is_storable

_POSTGRES_NAME_BYTES = 63


def to_sql(recipe: Recipe, id_column: str | None = None, dialect: str = "postgres") -> str:
    """A row with an invalid input, or with no answer, gets NULL in every column but its id."""
    if dialect not in DIALECTS:
        raise unknown("`dialect`", "dialect", dialect, DIALECTS)
    if recipe.missing != "keep" or recipe.coefficients or not COMBINERS[recipe.combiner].takes_gaps:
        recipe = replace(recipe, missing="refuse", stand_ins=())
    ids = [] if id_column is None else [id_column]
    names = ["prediction", *(f"probability_{name}" for name in recipe.classes or ())]
    if recipe.quantiles:
        names = [f"quantile_{level}" for level in recipe.quantiles]
    _check_names([*ids, *names])
    query = Query(DIALECTS[dialect])
    members = _read_members(query, recipe, ids)
    formula = _bounded if recipe.is_bounded else _combined
    combined = formula(query, recipe, members)
    values = query.step("combined", [f"CASE WHEN valid THEN {value} END" for value in combined])
    if recipe.classes is not None:
        probabilities = [f"(1 - {values[0]})", *values] if len(values) == 1 else values
        values = [_decision(query, recipe, probabilities), *probabilities]
    elif recipe.quantiles:  # sorted, so that the levels never cross
        values = [query.ranked(values, rank) for rank in range(len(values))]
    outputs = zip([*query.carried[: len(ids)], *values], [*ids, *names], strict=True)
    return query.select([f"{value} AS {query.identifier(name)}" for value, name in outputs])


def _decision(query: Query, recipe: Recipe, p: list[str]) -> str:
    names = [query.text(name) for name in recipe.classes or ()]
    if recipe.error_costs is not None:
        costs = _expected_costs(query, recipe, p)
        (least,) = query.step("least", [query.ranked(costs, 0)], keep=p)
        return f"CASE WHEN valid THEN {sql.first_equal(least, costs, names)} END"
    if recipe.task == "multiclass":
        (largest,) = query.step("largest", [query.ranked(p, -1)], keep=p)
        return sql.first_equal(largest, p, names)
    threshold = 0.5 if recipe.threshold is None else recipe.threshold
    return sql.first_equal(f"{p[1]} > {threshold}", ["FALSE", "TRUE"], names)


def _expected_costs(query: Query, recipe: Recipe, p: list[str]) -> list[str]:
    """Each decision's expected cost less 1, so that an error that costs 1 needs no term."""
    if (listed := recipe.listed_costs) is None:
        return [query.dot((column - 1).tolist(), p) for column in recipe.cost_matrix().T]
    terms = [[f"-{own}"] for own in p]
    for predicted, true, extra in zip(listed.predicted, listed.true, listed.extra, strict=True):
        terms[predicted].append(query.dot([float(extra)], [p[true]]))
    return list(map(sql.total, terms))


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
    columns = {model: [_column(query, name) for name in own] for model, own in names.items()}
    inputs = [
        [
            _position(query, c, classes) if scale == "labels" else _number(query, c)
            for c in columns[model]
        ]
        for model, scale in scales.items()
    ]
    gaps = {
        f"gap_{i}": is_gap(query, columns[model], are_labels=scale == "labels")
        for i, (model, scale) in enumerate(scales.items())
        if recipe.missing == "keep"
    }
    carried = ({"row_id": _column(query, ids[0])} if ids else {}) | gaps
    members = query.step_by_member("input", inputs, carried)
    if classes:
        members = _to_probabilities(query, members, list(scales.values()))
    negative = [model for model in recipe.negative_members if scales.get(model) != "labels"]
    members = [
        [f"(1 - {member[0]})"] if model in negative else member
        for model, member in zip(scales, members, strict=True)
    ]
    checks = [
        f"abs({sql.total(member)} - 1) <= {WIDEST_SUM_TOLERANCE}"
        if classes and len(member) > 1
        else f"{sql.total(member)} IS NOT NULL"
        for member in members
    ]
    if gaps:
        checks = [f"({gap} OR {own})" for gap, own in zip(gaps, checks, strict=True)]
    members = query.step_by_member("member", members, {"valid": sql.total(checks, " AND ")})
    if gaps:
        members = fill_in(query, recipe, members, list(gaps))
    for member in members:
        if len(member) == 1 and len(classes) > 2:  # a label takes one column, whatever the classes
            query.carried += member
            member[:] = [
                query.as_float(f"CAST({member[0]} = {k} AS INTEGER)") for k in range(len(classes))
            ]
    return members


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
            own = query.as_float(bound)
            limit = query.ranked([*(f"COALESCE({v}, {own})" for v in values), own], members_rank)
            combined = [query.ranked(query.step("bound", [*combined, limit]), own_rank)]
    return combined


def _column(query: Query, name: str) -> str:
    # Without the table's name, SQLite would read a missing column's name as a string.
    return f"predictions.{query.identifier(name)}"


def _number(query: Query, column: str) -> str:
    """NULL unless it is a finite number. SQLite would cast any other text to 0."""
    value = query.as_float(column)
    return (
        f"CASE WHEN {value} <> {column} THEN NULL WHEN abs({value}) < {sql.NEGLIGIBLE} THEN 0 "
        f"WHEN abs({value}) < 1e300 THEN {value} END"
    )


def _position(query: Query, column: str, classes: tuple[str, ...]) -> str:
    """The position of the class that the column names. An exact match wins."""
    label = query.as_text(column)
    cases = [f"WHEN {label} = {query.text(name)} THEN {k}" for k, name in enumerate(classes)]
    cases += [
        f"WHEN lower(trim({label})) IN ({', '.join(map(query.text, _spellings(name)))}) THEN {k}"
        for k, name in enumerate(classes)
    ]
    return query.as_float(f"CASE {' '.join(cases)} END")


def _spellings(name: str) -> list[str]:
    key = class_key(name)
    if not isinstance(key, Decimal) or key != int(key):
        return [str(key)]
    return [f"{int(key)}", f"{int(key)}.0", *{0: ["false"], 1: ["true"]}.get(int(key), [])]


def _to_probabilities(query: Query, members: Members, scales: list[str | None]) -> Members:
    logits = [i for i, scale in enumerate(scales) if scale == "logits" and len(members[i]) > 1]
    sums: dict[int, str] = {}
    if logits:
        tops = query.step(
            "largest", [query.ranked(members[i], -1) for i in logits], keep=chain(*members)
        )
        for i, top in zip(logits, tops, strict=True):
            members[i] = [sql.exp(f"{z} - {top}") for z in members[i]]
        members = query.step_by_member("odds", members)
        totals = query.step("sum", [sql.total(members[i]) for i in logits], keep=chain(*members))
        sums = dict(zip(logits, totals, strict=True))
    probabilities = [
        [f"{value} / {sums[i]}" if i in sums else _probability(value, scale) for value in member]
        for i, (member, scale) in enumerate(zip(members, scales, strict=True))
    ]
    return query.step_by_member("probability", probabilities)


def _probability(value: str, scale: str | None) -> str:
    if scale == "labels":
        return value
    if scale == "logits":
        return f"1 / (1 + {sql.exp(f'-{value}')})"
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
