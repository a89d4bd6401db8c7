"""The way of each row through a cascade's table.

Stored pickles look for `Stage` and `Rule` here.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from qprune.engine.arrays import Array, Bools, Floats, Ints, Predictions, gap_rows
from qprune.engine.recipe.combiners import correction_inputs
from qprune.engine.recipe.stages import Rule as Rule
from qprune.engine.recipe.stages import Stage as Stage
from qprune.engine.recipe.stand_ins import Outcome, rescaled
from qprune.engine.tasks import TASKS, Task

if TYPE_CHECKING:
    from qprune.engine.recipe import Recipe

Key = TypeVar("Key")

DOUBT_TOLERANCE = 1e-12
"""A doubt this far above a rule's still follows it, so that rounding never reroutes a row."""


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
    edges = np.fromiter(bounds, np.float64)[:, None] + DOUBT_TOLERANCE
    # For so few bounds, this is quicker than `searchsorted`.
    return np.asarray((doubts > edges).sum(0, np.min_scalar_type(len(edges))))


def follow(recipe: "Recipe", count: int, read: Callable[[str, Ints], Predictions]) -> Outcome:
    """Take `count` rows through the table. `read` gives a member's predictions on rising rows.

    It is asked for no row twice, and only for the rows that reach the member. A row passes
    over an absent model: it keeps its answer so far, or goes on as most doubtful if it has none.
    """
    assert recipe.stages
    assert recipe.clip is not None
    task, shape = TASKS[recipe.task], (count, *recipe.row_shape)
    position = {member.model: i for i, member in enumerate(recipe.members)}
    stages = {frozenset(stage.after): stage for stage in recipe.stages}
    linked = {model: np.empty(shape) for model in position}
    outcome = Outcome(np.full(shape, np.nan), *np.zeros((2, count, len(position)), bool))
    has_news, has_gaps = np.ones(count, bool), False
    # Each move is the models that some rows have run, the one that they run next, and those rows.
    moves: list[tuple[frozenset[str], str, Array]]
    moves = [(frozenset(), recipe.stages[0].after[0], np.arange(count))] if count else []
    while moves:
        for model, rows in _merged((model, rows) for _, model, rows in moves):
            values = np.asarray(read(model, rows), float)
            linked[model][rows] = task.to_link(values, recipe.clip)
            outcome.ran[rows, position[model]] = present = ~gap_rows(values)
            if has_gaps := has_gaps or not present.all():
                has_news[rows], outcome.absent[rows, position[model]] = present, ~present
                linked[model][rows[~present]] = 0
        arrivals, moves = _merged((done | {model}, rows) for done, model, rows in moves), []
        for done, rows in arrivals:
            stage = stages[done]
            weights: Any = stage.weights
            if has_gaps:
                used = outcome.ran[rows][:, [position[model] for model in stage.after]].T
                own = np.array(weights)[:, None] * used
                own = np.where(used.all(0), own, rescaled(own, sum(weights)))
                weights = own.reshape(*own.shape, *(1 for _ in recipe.row_shape))
            terms = (w * linked[m][rows] for m, w in zip(stage.after, weights))
            logits = sum(terms, np.array(stage.intercepts))
            if stage.correction:
                added = correction_inputs([linked[m][rows] for m in stage.after]) @ stage.correction
                logits += added * used.T.all(1, keepdims=True) if has_gaps else added
            answer = task.from_link(logits)
            if has_gaps:
                kept = ~has_news[rows] | gap_rows(answer)
                answer[kept] = outcome.combined[rows[kept]]
            outcome.combined[rows] = answer
            bounds = (rule.doubt for rule in stage.rules)
            chosen = rule_positions(bounds, doubt(task, answer, recipe.doubt_peak))
            if has_gaps:
                onward = (i for i, rule in enumerate(stage.rules) if rule.run is not None)
                chosen[gap_rows(answer)] = max(onward, default=0)
            for i, rule in enumerate(stage.rules):
                if rule.run is not None and len(going := rows[chosen == i]):
                    moves.append((done, rule.run, going))
    return outcome


def models_run(recipe: "Recipe", ran: Bools) -> Array:
    """[rows] of tuples of names, from `Outcome.ran`. A stacked member follows its inputs."""
    # Inputs that no member claims count for every row, as in a recipe that is no cascade.
    claimed = {model for member in recipe.lineup for model in member.requires}
    always = [model for model in recipe.requires if model not in claimed]
    return _names_by_row(ran, [(*m.requires, m.model) for m in recipe.lineup], always)


def models_absent(recipe: "Recipe", absent: Bools) -> Array:
    """[rows] of tuples of names, from `Outcome.absent`."""
    return _names_by_row(absent, [(member.model,) for member in recipe.lineup], [])


def _names_by_row(marked: Bools, groups: list[tuple[str, ...]], always: list[str]) -> Array:
    packed = np.ascontiguousarray(np.packbits(marked, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, examples, codes = np.unique(keys, return_index=True, return_inverse=True)
    names = np.empty(len(examples), object)
    for i, row in enumerate(marked[examples]):
        models = (model for group, is_marked in zip(groups, row) if is_marked for model in group)
        names[i] = tuple(dict.fromkeys([*always, *models]))
    return np.asarray(names[codes])


def _merged(groups: Iterable[tuple[Key, Array]]) -> list[tuple[Key, Array]]:
    """The rows of each key together, in rising order."""
    parts: dict[Key, list[Array]] = {}
    for key, rows in groups:
        parts.setdefault(key, []).append(rows)
    return [(key, np.sort(np.concatenate(own), kind="stable")) for key, own in parts.items()]
