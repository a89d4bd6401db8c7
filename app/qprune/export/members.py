"""The members' values in SQL: read from their columns, checked, and replaced by stand-ins."""

from decimal import Decimal
from itertools import compress
from typing import Any

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.inputs import ROUNDING, WIDEST_SUM_TOLERANCE, class_key
from qprune.engine.recipe.stand_ins import COST_TOLERANCE, needs
from qprune.export.formulas import Members
from qprune.export.query import NEGLIGIBLE, Query, clip, count, total


def input_names(recipe: Recipe) -> dict[str, list[str]]:
    """Each model's columns in the table. A label takes one, whatever the classes."""
    suffixes = [f"_{output}" for output in recipe.quantiles or recipe.classes or ()]
    return {
        model: [model + s for s in suffixes] if recipe.row_shape and scale != "labels" else [model]
        for model, scale in recipe.uploaded_scales().items()
    }


def read_members(query: Query, recipe: Recipe) -> tuple[Members, str, str | None]:
    """The lineup's numbers or probabilities, whether a row is valid, and `Formulas.factor`."""
    classes, scales, factor = recipe.classes or (), recipe.uploaded_scales(), None
    members, checks, gaps = [], [], []
    for model, names in input_names(recipe).items():
        columns = [query.input(name) for name in names]
        members.append(values := _read(query, recipe, model, scales[model], columns))
        check = f"{total(values)} IS NOT NULL"
        if classes and len(values) > 1:
            check = f"abs({total(values)} - 1) <= {WIDEST_SUM_TOLERANCE}"
        if recipe.missing == "keep":
            gaps.append(query.read("gap", _is_gap(query, columns, scales[model] == "labels")))
            check = f"({gaps[-1]} OR {check})"
        checks.append(check)
    valid = query.column("valid", total(checks, " AND "))
    if gaps:
        used, factor = _fill_in(query, recipe, gaps)
        for i, flag in enumerate(used):
            masked = (f"CASE WHEN {valid} AND {flag} = 1 THEN {value} END" for value in members[i])
            members[i] = query.columns("present", masked)
        valid += f" AND {factor} IS NOT NULL"
    for i, values in enumerate(members):
        if len(values) == 1 and len(classes) > 2:  # Only now does a label become 0s and 1s.
            flags = (f"CAST({values[0]} = {k} AS INTEGER)" for k in range(len(classes)))
            members[i] = [query.as_float(flag) for flag in flags]
    return members, valid, factor


def _read(query: Query, recipe: Recipe, model: str, scale: Any, columns: list[str]) -> list[str]:
    """One model's numbers, probabilities or class position. NULL stands for an invalid value."""
    if scale == "labels":
        return [query.read("label", _position(query, columns[0], recipe.classes or ()))]
    values = [query.read("input", _number(query, column)) for column in columns]
    if recipe.classes is None:
        return values
    if scale == "logits":
        values = query.from_logits(values)
    else:
        values = [f"{value} / 100" for value in values] if scale == "percentages" else values
        within = f"BETWEEN {-ROUNDING} AND {1 + ROUNDING}"
        values = [f"CASE WHEN {p} {within} THEN {clip(p, 0, 1)} END" for p in values]
    is_negative = model in recipe.negative_members
    return query.columns("probability", [f"1 - {values[0]}"] if is_negative else values)


def _number(query: Query, column: str) -> str:
    """NULL unless it is a finite number. SQLite would cast any other text to 0."""
    value = query.as_float(column)
    return (
        f"CASE WHEN {value} <> {column} THEN NULL WHEN abs({value}) < {NEGLIGIBLE} THEN 0 "
        f"WHEN abs({value}) < 1e300 THEN {value} END"
    )


def _position(query: Query, column: str, classes: tuple[str, ...]) -> str:
    """The position of the class that the column names. An exact match wins."""
    label = f"CAST({column} AS {query.dialect.text_type})"
    cases = [f"WHEN {label} = {query.text(name)} THEN {k}" for k, name in enumerate(classes)]
    for k, key in enumerate(map(class_key, classes)):
        texts = [str(key)]
        if isinstance(key, Decimal) and key == (whole := int(key)):
            texts = [f"{whole}", f"{whole}.0", *{0: ["false"], 1: ["true"]}.get(whole, [])]
        cases.append(f"WHEN lower(trim({label})) IN ({', '.join(map(query.text, texts))}) THEN {k}")
    return query.as_float(f"CASE {' '.join(cases)} END")


def _is_gap(query: Query, columns: list[str], are_labels: bool) -> str:
    """Whether any of a model's columns is NULL, empty, or a number that is not finite."""
    words = "''" if are_labels else "'', 'nan', 'inf', '-inf', 'infinity', '-infinity'"
    texts = (f"CAST({column} AS {query.dialect.text_type})" for column in columns)
    return total([f"COALESCE(lower(trim({text})), '') IN ({words})" for text in texts], " OR ")


def _fill_in(query: Query, recipe: Recipe, gaps: list[str]) -> tuple[list[str], str]:
    """For each of the lineup, 1 if the row uses it and else 0. Then the factor for its weights."""
    wanted = len(recipe.members)
    used = [count(f"NOT {gap}") for gap in gaps[:wanted]]
    costs, runs = [member.cost or 0.0 for member in recipe.lineup], needs(recipe)
    for i in range(wanted, len(gaps)):
        fits = [f"NOT {gaps[i]}", f"{total(used)} < {wanted}"]
        if recipe.max_row_cost is not None:
            limit = recipe.max_row_cost * COST_TOLERANCE
            fits.append(f"{query.dot(costs[:i], used, costs[i])} <= {limit}")
        if recipe.max_row_size is not None:
            users = [list(compress(used, own)) for own in runs.T if not own[i]]
            others = [count(f"{total(own)} > 0") for own in users if own]
            fits.append(f"{total([str(runs[i].sum()), *others])} <= {recipe.max_row_size}")
        used.append(query.column("used", count(" AND ".join(fits))))
    weights = [member.weight for member in recipe.lineup]
    whole, present = sum(weights[:wanted]), query.as_float(query.dot(weights, used))
    scaled = f"WHEN {whole} * {present} > 0 THEN {whole} / {present}"
    factor = f"CASE WHEN {total(used[:wanted])} = {wanted} THEN 1 {scaled} END"
    return used, query.column("factor", factor)
