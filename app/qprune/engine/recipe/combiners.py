"""The table of combiners: each one's formula, and who fits it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, OneHot, gap_rows
from qprune.engine.tasks import TASKS, Task

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

TIE_BREAK = 2.0**-20
"""The part of a ballot that follows a model's probabilities: enough to settle a tied vote only."""

TREE_FLOOR = 1e-3
"""The least probability from a model tree, whose linear leaves can leave [0, 1]."""

Weights = Sequence[Any]
"""For each model a number, or an array that gives each row its own."""


class Combiner(NamedTuple):
    """A way to turn the members' predictions into one.

    Classes are named as `module:name` and imported on first use, since they load the kernels.
    """

    formula: Callable[["Recipe", Weights, Iterable[Floats]], Floats] | None
    """Takes the models' weights and float64 predictions. A gap makes its row NaN.

    A cascade has none, as `follow` takes each row its own way.
    """
    fitter: str | None = "scorer:Scorer"
    """Under `engine.combiners`: what fits it to any subset, for `eprl`, `lattice` and the like."""
    projection: str | None = None
    """Under `engine.searches.auto`: what fits it to `auto`'s reference."""
    votes: bool = False
    """Whether members vote for a class, which a task must then have."""
    weighs_by_score: bool = False
    """Whether a member's weight follows its own score. Otherwise fixed weights are equal."""
    recalibrates: bool = False
    """Whether it can change the predictions of a lone member."""
    takes_levels: bool = False
    """Whether it has a meaning for quantiles."""
    needs_classes: bool = False
    """Whether it has no meaning without classes, though nobody votes."""
    takes_gaps: bool = True
    """Whether the formula has a meaning for any models, and not only for all the members."""
    of_codes: Callable[["Recipe", list[OneHot]], Floats] | None = None
    """A quicker way to exactly what `formula` gives, if every member gives hard labels."""

    def misfit(self, task: Task) -> str | None:
        """Why it has no meaning in a task, as the rest of a sentence that starts with its name."""
        if (self.votes or self.needs_classes) and not task.has_classes:
            return f"needs classes, and a {task.name} task has none"
        if task.has_levels and not self.takes_levels:
            return "fits a mean or a probability, and cannot fit quantiles"
        return None


def _average(recipe: "Recipe", weights: Weights, columns: Iterable[Floats]) -> Floats:
    # Equal weights become exactly 1, so that rounding cannot break a tie.
    shares = np.divide(weights, np.maximum.reduce(weights))
    total = np.asarray(sum(w * column for w, column in zip(shares, columns)))
    return TASKS[recipe.task].normalise(total, sum(shares))


def _median(recipe: "Recipe", weights: Weights, columns: Iterable[Floats]) -> Floats:
    task, values = TASKS[recipe.task], np.array(list(columns))
    median = np.median(values, 0)
    if task.sums_to_one:  # Where most models rule out each class, the mean decides.
        median = np.where(median.any(1, keepdims=True), median, values.mean(0))
    return task.normalise(median)


def trimmed(values: Floats, trim: float) -> Floats:
    """Values [models, ...] within `trim` median absolute deviations of the models' median."""
    median = np.median(values, 0)
    reach = trim * np.median(np.abs(values - median), 0)
    return np.asarray(values.clip(median - reach, median + reach))


def _vote(recipe: "Recipe", weights: Weights, columns: Iterable[Floats]) -> Floats:
    task, classes = TASKS[recipe.task], len(recipe.classes or ())
    ballots = (
        (1 - TIE_BREAK) * task.targets(task.decide(p), classes) + TIE_BREAK * p for p in columns
    )
    return _average(recipe, weights, ballots)


def _linear(recipe: "Recipe", weights: Weights, columns: Iterable[Floats]) -> Floats:
    if recipe.coefficients is None:
        terms = (w * p for w, p in zip(weights, columns))
    else:
        terms = (p @ c for c, p in zip(recipe.array("coefficients"), columns))
    return TASKS[recipe.task].from_link(sum(terms, recipe.array("intercepts")))


def _log_linear(recipe: "Recipe", weights: Weights, columns: Iterable[Floats]) -> Floats:
    if recipe.clip is not None:
        linked = (TASKS[recipe.task].to_link(p, recipe.clip) for p in columns)
        return _linear(recipe, weights, linked)
    assert recipe.centre is not None
    assert recipe.reach is not None
    values = np.array(list(columns))
    median = median_with_centre(values, recipe.centre)
    return _linear(recipe, weights, values.clip(median - recipe.reach, median + recipe.reach))


def correction_inputs(logs: Sequence[Floats]) -> Floats:
    """[rows, members × classes + 1]: each member's log-probabilities less their mean, then 1.

    Times a `correction`, it gives what the members' confusions add to a blend's logits.
    """
    centred = [own - own.mean(1, keepdims=True) for own in logs]
    return np.column_stack([*centred, np.ones(len(logs[0]))])


def _log_linear_of_codes(recipe: "Recipe", columns: list[OneHot]) -> Floats:
    assert recipe.clip is not None
    task, rows = TASKS[recipe.task], np.arange(len(columns[0]))
    others, named = task.to_link(np.array([0.0, 1.0]), recipe.clip)
    total = np.full(columns[0].shape, recipe.array("intercepts"), np.float64)
    for member, column in zip(recipe.members, columns):
        before = total[rows, column.codes]
        total += member.weight * others
        total[rows, column.codes] = before + member.weight * named
    return task.from_link(total)


def tree_values(tree: Iterable[Any], x: Floats) -> Floats:
    """The tree's value for each row of `x` [rows, inputs]. Its nodes are splits and leaves."""
    values = np.empty(len(x))
    reaching = {0: np.arange(len(x))}
    for position, node in enumerate(tree):
        rows = reaching.pop(position)
        if hasattr(node, "cut"):
            above = x[rows, node.input] > node.cut
            reaching[node.below], reaching[node.above] = rows[~above], rows[above]
        else:
            inputs = x[rows[:, None], np.array(node.inputs, np.intp)]
            values[rows] = node.intercept + inputs @ np.array(node.slopes)
    return values


def _model_trees(recipe: "Recipe", weights: Weights, columns: Iterable[Floats]) -> Floats:
    task, x = TASKS[recipe.task], np.column_stack(list(columns))
    values = np.column_stack([tree_values(tree, x) for tree in recipe.trees or ()])
    values[gap_rows(x)] = np.nan
    return task.clip(values.reshape(len(x), *recipe.row_shape), TREE_FLOOR)


def median_with_centre(values: Floats, centre: float) -> Floats:
    """The members' median on each row. With an even number of them, `centre` counts as one more."""
    rows = list(values.astype(np.float64))
    if len(rows) % 2 == 0:
        rows.append(np.full(values.shape[1], centre))
    if len(rows) > 7:
        return np.asarray(np.sort(rows, axis=0)[len(rows) // 2])
    for _ in range(len(rows) // 2 + 1):  # bubbling the largest out is quicker than many tiny sorts
        largest = rows.pop()
        for i, row in enumerate(rows):
            rows[i], largest = np.minimum(row, largest), np.maximum(row, largest)
    return np.asarray(largest)


COMBINERS = {
    "log_linear": Combiner(
        _log_linear,
        None,
        projection="guide:LogLinear",
        recalibrates=True,
        of_codes=_log_linear_of_codes,
    ),
    "convex": Combiner(_average, None, projection="guide:Convex", takes_levels=True),
    "vote": Combiner(_vote, "running_sum:RunningSum", votes=True),
    "mean": Combiner(_average, "running_sum:RunningSum", takes_levels=True),
    "weighted_mean": Combiner(
        _average, "running_sum:RunningSum", weighs_by_score=True, takes_levels=True
    ),
    "median": Combiner(_median, takes_levels=True),
    "logistic": Combiner(_linear, "logistic:Logistic", recalibrates=True, takes_gaps=False),
    "model_tree": Combiner(_model_trees, None, takes_gaps=False),
    "cascade": Combiner(None, None, recalibrates=True, needs_classes=True, takes_gaps=False),
}
