"""The way of each row through a cascade's table.

Stored pickles look for `Stage` and `Rule` here.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints, Predictions
from qprune.engine.recipe.stages import Rule as Rule
from qprune.engine.recipe.stages import Stage as Stage
from qprune.engine.tasks import TASKS, Task

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

Key = TypeVar("Key")

DOUBT_TOLERANCE = 1e-12
"""A doubt this far above a rule's still follows it, so that rounding never reroutes a row."""


class Outcome(NamedTuple):
    """What an ensemble did with some rows."""

    combined: Floats
    ran: Bools
    """[rows, members]: whose predictions each row read."""


def doubt(task: Task, predictions: Floats, peak: float = 0.5) -> Floats:
    """[rows]: 1 minus the largest probability.

    In a binary task the odds are first divided by those of `peak`, where doubt is then greatest.
    """
    if not task.has_threshold:
        return np.asarray(1 - predictions.max(1))
    positive, negative = predictions * (1 - peak), (1 - predictions) * peak
    return np.asarray(np.minimum(positive, negative) / (positive + negative))


def rule_positions(bounds: Iterable[float], doubts: Floats) -> Ints:
    """For each doubt, the position of the first of these rising bounds that covers it."""
    return np.searchsorted(np.fromiter(bounds, np.float64) + DOUBT_TOLERANCE, doubts)


def follow(recipe: "Recipe", count: int, read: Callable[[str, Ints], Predictions]) -> Outcome:
    """Take `count` rows through the table. `read` gives a member's predictions on rising rows.

    It is asked for no row twice, and only for the rows that reach the member.
    """
    assert recipe.stages
    assert recipe.clip is not None
    task, shape = TASKS[recipe.task], (count, *recipe.row_shape)
    position = {member.model: i for i, member in enumerate(recipe.members)}
    stages = {frozenset(stage.after): stage for stage in recipe.stages}
    linked = {model: np.empty(shape) for model in position}
    outcome = Outcome(np.empty(shape), np.zeros((count, len(position)), bool))
    # Each move is the models that some rows have run, the one that they run next, and those rows.
    moves: list[tuple[frozenset[str], str, Array]]
    moves = [(frozenset(), recipe.stages[0].after[0], np.arange(count))] if count else []
    while moves:
        for model, rows in _merged((model, rows) for _, model, rows in moves):
            linked[model][rows] = task.to_link(np.asarray(read(model, rows), float), recipe.clip)
            outcome.ran[rows, position[model]] = True
        arrivals, moves = _merged((done | {model}, rows) for done, model, rows in moves), []
        for done, rows in arrivals:
            stage = stages[done]
            terms = (w * linked[m][rows] for m, w in zip(stage.after, stage.weights))
            outcome.combined[rows] = answer = task.from_link(sum(terms, np.array(stage.intercepts)))
            bounds = (rule.doubt for rule in stage.rules)
            chosen = rule_positions(bounds, doubt(task, answer, recipe.doubt_peak))
            for i, rule in enumerate(stage.rules):
                if rule.run is not None and len(going := rows[chosen == i]):
                    moves.append((done, rule.run, going))
    return outcome


def models_run(recipe: "Recipe", ran: Bools) -> Array:
    """[rows] of tuples of names, from `Outcome.ran`. A stacked member follows its inputs."""
    packed = np.ascontiguousarray(np.packbits(ran, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, examples, codes = np.unique(keys, return_index=True, return_inverse=True)
    # Inputs that no member claims count for every row, as in a recipe that is no cascade.
    claimed = {model for member in recipe.members for model in member.requires}
    always = [model for model in recipe.requires if model not in claimed]
    names = np.empty(len(examples), object)
    for i, row in enumerate(ran[examples]):
        members = (member for member, needed in zip(recipe.members, row) if needed)
        models = (model for member in members for model in (*member.requires, member.model))
        names[i] = tuple(dict.fromkeys([*always, *models]))
    return np.asarray(names[codes])


def _merged(groups: Iterable[tuple[Key, Array]]) -> list[tuple[Key, Array]]:
    """The rows of each key together, in rising order."""
    parts: dict[Key, list[Array]] = {}
    for key, rows in groups:
        parts.setdefault(key, []).append(rows)
    return [(key, np.sort(np.concatenate(own), kind="stable")) for key, own in parts.items()]
