"""Each combiner's formula in SQL.

It takes each member's columns, and returns one expression, or one for each class or level. If
the recipe keeps gaps, a model that a row does not use is NULL, and `factor` rescales the weights.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import TIE_BREAK, TREE_FLOOR
from qprune.engine.recipe.trees import Split, Tree
from qprune.engine.tasks import TASKS
from qprune.errors import InputError
from qprune.export import query as sql
from qprune.export.query import Query

Members: TypeAlias = list[list[str]]


def _weighted(
    query: Query,
    recipe: Recipe,
    weights: list[float],
    values: Sequence[str],
    intercept: float = 0.0,
) -> str:
    if recipe.missing != "keep":
        return query.dot(weights, values, intercept)
    present = query.dot(weights, [f"COALESCE({value}, 0)" for value in values])
    return f"({query.as_float(intercept)} + factor * {present})"


def trimmed(query: Query, members: Members, trim: float) -> Members:
    """Each value within `trim` median absolute deviations of the median of its level."""
    levels, values = list(zip(*members, strict=True)), _flat(members)
    medians = query.step("median", map(query.median, levels), keep=values)
    deviations = [[f"abs({v} - {m})" for v in own] for own, m in zip(levels, medians, strict=True)]
    reaches = [f"{trim} * {query.median(own)}" for own in deviations]
    reaches = query.step("reach", reaches, keep=[*values, *medians])
    ends = [(f"{m} - {reach}", f"{m} + {reach}") for m, reach in zip(medians, reaches, strict=True)]
    clipped = [[sql.clip(v, *own) for v, own in zip(p, ends, strict=True)] for p in members]
    return query.step_by_member("trimmed", clipped)


def _median(query: Query, recipe: Recipe, members: Members) -> list[str]:
    levels = list(zip(*members, strict=True))
    medians = query.step("median", map(query.median, levels), keep=_flat(members))
    if not TASKS[recipe.task].sums_to_one:
        return medians
    (whole,) = query.step("sum", [sql.total(medians)], keep=[*medians, *_flat(members)])
    sums = [sql.total([f"COALESCE({value}, 0)" for value in own]) for own in levels]
    either = f"CASE WHEN {whole} > 0 THEN {{}} ELSE {{}} END"
    return sql.normalise(query, list(map(either.format, medians, sums)))


def _average(query: Query, recipe: Recipe, members: Members) -> list[str]:
    largest = max(member.weight for member in recipe.members)
    weights = [member.weight / largest for member in recipe.lineup]
    totals = [_weighted(query, recipe, weights, column) for column in zip(*members, strict=True)]
    if TASKS[recipe.task].sums_to_one:
        return sql.normalise(query, totals)
    return [f"{total} / {sum(weights[: len(recipe.members)])}" for total in totals]


def _vote(query: Query, recipe: Recipe, members: Members) -> list[str]:
    if recipe.task == "binary":
        votes = [[f"{p} > 0.5"] for (p,) in members]
    else:
        tops = query.step("largest", [query.ranked(p, -1) for p in members], keep=_flat(members))
        choices = [sql.first_equal(t, p, range(len(p))) for t, p in zip(tops, members, strict=True)]
        chosen = query.step("choice", choices, keep=_flat(members))
        votes = [[f"{choice} = {k}" for k in range(len(members[0]))] for choice in chosen]
    ballots = [
        [
            f"(CASE WHEN {vote} THEN {1 - TIE_BREAK} ELSE 0 END + {TIE_BREAK} * {p})"
            for vote, p in zip(own_votes, member, strict=True)
        ]
        for own_votes, member in zip(votes, members, strict=True)
    ]
    return _average(query, recipe, ballots)


def _linear(query: Query, recipe: Recipe, members: Members) -> list[str]:
    z = []
    for k, intercept in enumerate(np.broadcast_to(recipe.intercepts or (), len(members[0]))):
        if recipe.coefficients is None:
            weights, values = [m.weight for m in recipe.lineup], [p[k] for p in members]
        else:
            weights, values = [row[k] for c in recipe.coefficients for row in c], _flat(members)
        z.append(_weighted(query, recipe, weights, values, float(intercept)))
    if recipe.correction is not None:
        z = [
            f"{own} + {added}"
            for own, added in zip(z, _correction(query, recipe, members), strict=True)
        ]
    return z if recipe.classes is None else sql.from_logits(query, z)


def _correction(query: Query, recipe: Recipe, logs: Members) -> list[str]:
    """0 on a row that lacks a member. Centring the matrix does what centring `logs` would."""
    matrix, count = recipe.array("correction"), len(recipe.members)
    slopes = matrix[:-1].reshape(count, len(logs[0]), -1)
    slopes = (slopes - slopes.mean(1, keepdims=True)).reshape(len(matrix) - 1, -1)
    return [
        f"COALESCE({query.dot(own, _flat(logs[:count]), constant)}, 0)"
        for own, constant in zip(slopes.T.tolist(), matrix[-1].tolist(), strict=True)
    ]


def _log_linear(query: Query, recipe: Recipe, members: Members) -> list[str]:
    if recipe.clip is None:
        values = _flat(members)
        count = sql.total([sql.count(f"{value} IS NOT NULL") for value in values])
        centre = query.as_float(recipe.centre or 0.0)
        pool = [*values, f"CASE WHEN {count} & 1 = 0 THEN {centre} END"]
        (median,) = query.step("median", [query.median(pool)], keep=values)
        low, high = f"{median} - {recipe.reach}", f"{median} + {recipe.reach}"
        terms = [[sql.clip(value, low, high)] for value in values]
    elif recipe.task == "binary":
        least = recipe.clip
        terms = [[f"ln({sql.clip(p, least)} / {sql.clip(f'1 - {p}', least)})"] for (p,) in members]
    else:
        terms = [[f"ln({sql.clip(p, recipe.clip)})" for p in member] for member in members]
    if recipe.correction is not None:  # every class reads every term
        terms = query.step_by_member("term", terms)
    return _linear(query, recipe, terms)


def _model_trees(query: Query, recipe: Recipe, members: Members) -> list[str]:
    values = query.step(
        "tree", [_cases(query, tree, _flat(members)) for tree in recipe.trees or ()]
    )
    if recipe.task == "multiclass":
        return sql.normalise(query, [sql.clip(value, TREE_FLOOR) for value in values])
    return values if recipe.classes is None else [sql.clip(values[0], TREE_FLOOR, 1 - TREE_FLOOR)]


def _cases(query: Query, tree: Tree, x: list[str]) -> str:
    """One case for each leaf, as SQLite's parser cannot nest them deeply."""
    paths: dict[int, list[str]] = {0: []}
    cases = []
    for position, node in enumerate(tree):
        path = paths.pop(position)
        if isinstance(node, Split):
            paths[node.below] = [*path, f"{x[node.input]} <= {node.cut}"]
            paths[node.above] = [*path, f"{x[node.input]} > {node.cut}"]
        else:
            leaf = query.dot(node.slopes, [x[i] for i in node.inputs], node.intercept)
            cases.append(f"\n        WHEN {' AND '.join(path) or 'TRUE'} THEN {leaf}")
    return f"CASE{''.join(cases)}\n      END"


def _cascade(query: Query, recipe: Recipe, members: Members) -> list[str]:
    raise InputError(
        "A cascade has no SQL export: a query reads predictions that are already made, so it "
        "would save no work. Export `python`, or run a job with the method 'auto' for SQL."
    )


def _flat(members: Members) -> list[str]:
    return [column for member in members for column in member]


FORMULAS = {
    "log_linear": _log_linear,
    "convex": _average,
    "vote": _vote,
    "mean": _average,
    "weighted_mean": _average,
    "median": _median,
    "logistic": _linear,
    "model_tree": _model_trees,
    "cascade": _cascade,
}
