"""The table of exports: each combiner's formula in numpy and in SQL.

A numpy formula is copied into `standalone`, so it may use only that module's names. It takes
[members, rows], [members, rows, classes] beyond two classes, or [members, rows, levels]. A SQL
formula takes each member's columns, and returns one expression, or one for each class or level.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import TIE_BREAK, TREE_FLOOR
from qprune.engine.recipe.outputs import Outputs
from qprune.engine.recipe.trees import Split, Tree
from qprune.engine.tasks import TASKS
from qprune.errors import InputError
from qprune.export import query as sql
from qprune.export.query import Query
from qprune.export.standalone import (
    RECIPE,
    SCALES,
    Array,
    RowError,
    from_logits,
    linear_model,
    read_member,
    weighted_average,
)

Members: TypeAlias = list[list[str]]


def _average(members: Array) -> Array:
    """The weighted average of the members."""
    return weighted_average(members)


def _average_sql(query: Query, recipe: Recipe, members: Members) -> list[str]:
    largest = max(member.weight for member in recipe.members)
    weights = [member.weight / largest for member in recipe.members]
    totals = [sql.dot(weights, column) for column in zip(*members, strict=True)]
    if TASKS[recipe.task].sums_to_one:
        return sql.normalise(query, totals)
    return [f"{total} / {sum(weights)}" for total in totals]


def _vote(members: Array) -> Array:
    """The shares of the votes. A millionth follows the probabilities, which settles a tie."""
    votes = members > 0.5 if members.ndim == 2 else np.eye(members.shape[2])[members.argmax(2)]
    return weighted_average((1 - 2.0**-20) * votes + 2.0**-20 * members)


def _vote_sql(query: Query, recipe: Recipe, members: Members) -> list[str]:
    if recipe.task == "binary":
        votes = [[f"{p} > 0.5"] for (p,) in members]
    else:
        choices = [sql.first_equal(sql.ranked(p, -1), p, range(len(p))) for p in members]
        chosen = query.step("choice", choices, keep=_flat(members))
        votes = [[f"{choice} = {k}" for k in range(len(members[0]))] for choice in chosen]
    ballots = [
        [
            f"CASE WHEN {vote} THEN {1 - TIE_BREAK} ELSE 0 END + {TIE_BREAK} * {p}"
            for vote, p in zip(own_votes, member, strict=True)
        ]
        for own_votes, member in zip(votes, members, strict=True)
    ]
    return _average_sql(query, recipe, query.step_by_member("ballot", ballots))


def _linear(members: Array) -> Array:
    """A linear model of the members' predictions."""
    return linear_model(members)


def _linear_sql(query: Query, recipe: Recipe, members: Members) -> list[str]:
    z = []
    for k, intercept in enumerate(np.broadcast_to(recipe.intercepts or (), len(members[0]))):
        if recipe.coefficients is None:
            weights, values = [m.weight for m in recipe.members], [p[k] for p in members]
        else:
            weights, values = [row[k] for c in recipe.coefficients for row in c], _flat(members)
        z.append(sql.dot(weights, values, float(intercept)))
    return z if recipe.classes is None else sql.from_logits(query, z)


def _log_linear(members: Array) -> Array:
    """A linear model of log probabilities, or of numbers kept within `reach` of their median."""
    if RECIPE["task"] == "regression":
        centre = [np.full(members.shape[1], RECIPE["centre"])] if len(members) % 2 == 0 else []
        median = np.median([*members, *centre], axis=0)
        return linear_model(members.clip(median - RECIPE["reach"], median + RECIPE["reach"]))
    odds = members.clip(RECIPE["clip"])
    if RECIPE["task"] == "binary":
        odds = odds / (1 - members).clip(RECIPE["clip"])
    return linear_model(np.log(odds))


def _log_linear_sql(query: Query, recipe: Recipe, members: Members) -> list[str]:
    if recipe.clip is None:
        values = _flat(members)
        pool = values if len(values) % 2 else [*values, sql.as_float(recipe.centre or 0.0)]
        (median,) = query.step("median", [sql.ranked(pool, len(pool) // 2)], keep=values)
        low, high = f"{median} - {recipe.reach}", f"{median} + {recipe.reach}"
        terms = [[sql.clip(value, low, high)] for value in values]
    elif recipe.task == "binary":
        least = recipe.clip
        terms = [[f"ln({sql.clip(p, least)} / {sql.clip(f'1 - {p}', least)})"] for (p,) in members]
    else:
        terms = [[f"ln({sql.clip(p, recipe.clip)})" for p in member] for member in members]
    return _linear_sql(query, recipe, query.step_by_member("term", terms))


def _model_trees(members: Array) -> Array:
    """Regression trees with linear leaves: one, or one for each class."""
    x = np.column_stack(list(members))
    values = np.empty((len(x), len(RECIPE["trees"])))
    for k, tree in enumerate(RECIPE["trees"]):
        reaching = {0: np.arange(len(x))}
        for position, node in enumerate(tree):
            rows = reaching.pop(position)
            if "cut" in node:
                above = x[rows, node["input"]] > node["cut"]
                reaching[node["below"]], reaching[node["above"]] = rows[~above], rows[above]
            else:
                inputs = x[rows][:, list(node["inputs"])]
                values[rows, k] = node["intercept"] + inputs @ np.array(node["slopes"])
    if RECIPE["task"] == "multiclass":
        return np.asarray(values.clip(0.001) / values.clip(0.001).sum(1, keepdims=True))
    return values[:, 0].clip(0.001, 0.999) if RECIPE["task"] == "binary" else values[:, 0]


def _model_trees_sql(query: Query, recipe: Recipe, members: Members) -> list[str]:
    values = query.step("tree", [_tree_sql(tree, _flat(members)) for tree in recipe.trees or ()])
    if recipe.task == "multiclass":
        return sql.normalise(query, [sql.clip(value, TREE_FLOOR) for value in values])
    return values if recipe.classes is None else [sql.clip(values[0], TREE_FLOOR, 1 - TREE_FLOOR)]


def _tree_sql(tree: Tree, x: list[str]) -> str:
    """One case for each leaf, as SQLite's parser cannot nest them deeply."""
    paths: dict[int, list[str]] = {0: []}
    cases = []
    for position, node in enumerate(tree):
        path = paths.pop(position)
        if isinstance(node, Split):
            paths[node.below] = [*path, f"{x[node.input]} <= {node.cut}"]
            paths[node.above] = [*path, f"{x[node.input]} > {node.cut}"]
        else:
            leaf = sql.dot(node.slopes, [x[i] for i in node.inputs], node.intercept)
            cases.append(f"\n        WHEN {' AND '.join(path) or 'TRUE'} THEN {leaf}")
    return f"CASE{''.join(cases)}\n      END"


def _cascade(outputs: Outputs, order: Sequence[Any]) -> Array:
    """Take each row through `RECIPE["stages"]`, and read a model only on the rows that reach it."""
    first, binary = RECIPE["stages"][0]["after"][0], RECIPE["task"] == "binary"
    count, clip, peak = outputs.count(first), RECIPE["clip"], RECIPE.get("doubt_peak", 0.5)
    answers = np.empty(count if binary else (count, len(RECIPE["classes"])))
    logs = {model: np.empty(answers.shape) for model in SCALES}
    # For each row: the position of the model that it runs next, or -1, and which it has run.
    models = list(SCALES)
    following, ran = np.full(count, models.index(first)), np.zeros((count, len(models)), bool)
    while (going := following >= 0).any():
        for m in np.unique(following[going]):
            model, rows = models[m], np.flatnonzero(following == m)
            try:
                p = read_member(model, outputs.on(model, rows, count), order)
            except RowError as error:
                raise RowError(model, int(rows[error.args[1]]), error.args[2]) from None
            logs[model][rows] = np.log(p.clip(clip) / ((1 - p).clip(clip) if binary else 1))
            ran[rows, m] = True
        waiting = np.flatnonzero(going)
        for stage in RECIPE["stages"]:
            rows = waiting[(ran[waiting] == [model in stage["after"] for model in models]).all(1)]
            terms = (stage["weights"][i] * logs[m][rows] for i, m in enumerate(stage["after"]))
            answers[rows] = p = from_logits(sum(terms, np.array(stage["intercepts"])))
            if binary:
                yes, no = p * (1 - peak), (1 - p) * peak
                doubt = np.minimum(yes, no) / (yes + no)
            else:
                doubt = 1 - p.max(1)
            bounds = [rule["doubt"] + 1e-12 for rule in stage["rules"]]
            runs = [-1 if r["run"] is None else models.index(r["run"]) for r in stage["rules"]]
            following[rows] = np.array(runs)[np.searchsorted(bounds, doubt)]
    return answers


def _cascade_sql(query: Query, recipe: Recipe, members: Members) -> list[str]:
    raise InputError(
        "A cascade has no SQL export: a query reads predictions that are already made, so it "
        "would save no work. Export `python`, or run a job with the method 'auto' for SQL."
    )


def _flat(members: Members) -> list[str]:
    return [column for member in members for column in member]


class Formula(NamedTuple):
    """One formula in each language."""

    python: Callable[..., Array]
    sql: Callable[[Query, Recipe, Members], list[str]]
    replaces: str = "combine"
    """The function of `standalone` that `python` stands in for."""


FORMULAS = {
    "log_linear": Formula(_log_linear, _log_linear_sql),
    "convex": Formula(_average, _average_sql),
    "vote": Formula(_vote, _vote_sql),
    "mean": Formula(_average, _average_sql),
    "weighted_mean": Formula(_average, _average_sql),
    "logistic": Formula(_linear, _linear_sql),
    "model_tree": Formula(_model_trees, _model_trees_sql),
    "cascade": Formula(_cascade, _cascade_sql, replaces="apply"),
}
