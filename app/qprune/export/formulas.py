"""Each combiner's formula in SQL."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import TIE_BREAK, TREE_FLOOR
from qprune.engine.recipe.trees import Split, Tree
from qprune.export.query import Query, clip, count, total

Members: TypeAlias = Sequence[Sequence[str]]
"""For each model, an expression for its one value, or for each class or level."""


@dataclass
class Formulas:
    """Each takes `Members`, and returns one expression, or one for each class or level."""

    query: Query
    recipe: Recipe
    factor: str | None
    """If gaps are kept, it rescales the weights, and a model that a row does not use is NULL."""

    def combined(self, members: Members) -> list[str]:
        """The recipe's formula after `trim`. A bound gives way to a member that crosses it."""
        query, recipe, inputs = self.query, self.recipe, members
        if recipe.trim is not None:
            inputs = list(zip(*map(self.trimmed, zip(*members, strict=True)), strict=True))
        combined = FORMULAS[recipe.combiner](self, inputs)
        for bound, inner, outer in ((recipe.lower_bound, -1, 0), (recipe.upper_bound, 0, -1)):
            if bound is not None:
                own = query.as_float(bound)
                limit = query.ranked([*(f"COALESCE({v}, {own})" for (v,) in members), own], outer)
                combined = [query.ranked(query.columns("bound", [*combined, limit]), inner)]
        return combined

    def trimmed(self, values: Sequence[str]) -> list[str]:
        median = self.query.median(values)
        reach = f"{self.recipe.trim} * {self.query.median(f'abs({v} - {median})' for v in values)}"
        ends = f"{median} - {reach}", f"{median} + {reach}"
        return self.query.columns("trimmed", (clip(value, *ends) for value in values))

    def weighted(self, weights: list[float], values: Sequence[str], intercept: float = 0.0) -> str:
        if self.factor is None:
            return self.query.dot(weights, values, intercept)
        present = self.query.dot(weights, [f"COALESCE({value}, 0)" for value in values])
        return f"({self.query.as_float(intercept)} + {self.factor} * {present})"

    def median(self, members: Members) -> list[str]:
        levels = list(zip(*members, strict=True))
        medians = list(map(self.query.median, levels))
        if self.recipe.task != "multiclass":
            return medians
        either = f"CASE WHEN {self.query.column('sum', total(medians))} > 0 THEN {{}} ELSE {{}} END"
        sums = [total([f"COALESCE({value}, 0)" for value in own]) for own in levels]
        return self.query.normalise(map(either.format, medians, sums))

    def average(self, members: Members) -> list[str]:
        largest = max(member.weight for member in self.recipe.members)
        weights = [member.weight / largest for member in self.recipe.lineup]
        totals = [self.weighted(weights, column) for column in zip(*members, strict=True)]
        if self.recipe.task == "multiclass":
            return self.query.normalise(totals)
        return [f"{own} / {sum(weights[: len(self.recipe.members)])}" for own in totals]

    def vote(self, members: Members) -> list[str]:
        ballot, ballots = (
            f"(CASE WHEN {{}} THEN {1 - TIE_BREAK} ELSE 0 END + {TIE_BREAK} * {{}})",
            [],
        )
        for p in members:
            if self.recipe.task == "binary":
                ballots.append([ballot.format(f"{p[0]} > 0.5", p[0])])
            else:
                choice = self.query.column("choice", self.query.first_at(-1, p, range(len(p))))
                ballots.append([ballot.format(f"{choice} = {k}", own) for k, own in enumerate(p)])
        return self.average(ballots)

    def linear(self, members: Members) -> list[str]:
        recipe, z = self.recipe, []
        for k, intercept in enumerate(np.broadcast_to(recipe.intercepts or (), len(members[0]))):
            weights, values = [m.weight for m in recipe.lineup], [p[k] for p in members]
            if recipe.coefficients is not None:
                weights, values = (
                    [row[k] for row in chain(*recipe.coefficients)],
                    [*chain(*members)],
                )
            z.append(self.weighted(weights, values, float(intercept)))
            if recipe.correction is not None:
                z[k] += f" + {self.correction(members[: len(recipe.members)], k)}"
        return z if recipe.classes is None else self.query.from_logits(z)

    def correction(self, logs: Members, k: int) -> str:
        """0 on a row that lacks a member. Centring the slopes does what centring `logs` would."""
        own = self.recipe.array("correction")[:, k]
        slopes = own[:-1].reshape(len(logs), -1)
        centred = (slopes - slopes.mean(1, keepdims=True)).ravel().tolist()
        return f"COALESCE({self.query.dot(centred, chain(*logs), float(own[-1]))}, 0)"

    def log_linear(self, members: Members) -> list[str]:
        query, recipe, least = self.query, self.recipe, self.recipe.clip
        if least is None:
            values = [*chain(*members)]
            present = total([count(f"{value} IS NOT NULL") for value in values])
            centre = query.as_float(recipe.centre or 0.0)
            median = query.median([*values, f"CASE WHEN {present} & 1 = 0 THEN {centre} END"])
            low, high = f"{median} - {recipe.reach}", f"{median} + {recipe.reach}"
            terms = [[clip(value, low, high)] for value in values]
        elif recipe.task == "binary":
            terms = [[f"ln({clip(p, least)} / {clip(f'1 - {p}', least)})"] for (p,) in members]
        else:
            terms = [[f"ln({clip(p, least)})" for p in member] for member in members]
        if recipe.correction is not None:  # every class reads every term
            terms = [query.columns("term", own) for own in terms]
        return self.linear(terms)

    def model_trees(self, members: Members) -> list[str]:
        cases = (self.cases(tree, [*chain(*members)]) for tree in self.recipe.trees or ())
        values = self.query.columns("tree", cases)
        if self.recipe.task == "multiclass":
            return self.query.normalise(clip(value, TREE_FLOOR) for value in values)
        return [clip(values[0], TREE_FLOOR, 1 - TREE_FLOOR)] if self.recipe.classes else values

    def cases(self, tree: Tree, x: list[str]) -> str:
        """One case for each leaf, as SQLite's parser cannot nest them deeply."""
        paths: dict[int, list[str]] = {0: []}
        cases = []
        for position, node in enumerate(tree):
            path = paths.pop(position)
            if isinstance(node, Split):
                paths[node.below] = [*path, f"{x[node.input]} <= {node.cut}"]
                paths[node.above] = [*path, f"{x[node.input]} > {node.cut}"]
            else:
                leaf = self.query.dot(node.slopes, [x[i] for i in node.inputs], node.intercept)
                cases.append(f"\n        WHEN {' AND '.join(path) or 'TRUE'} THEN {leaf}")
        return f"CASE{''.join(cases)}\n      END"


FORMULAS = {
    **dict.fromkeys(("convex", "mean", "weighted_mean"), Formulas.average),
    "log_linear": Formulas.log_linear,
    "vote": Formulas.vote,
    "median": Formulas.median,
    "logistic": Formulas.linear,
    "model_tree": Formulas.model_trees,
}
