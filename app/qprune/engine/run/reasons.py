"""What the predictions show of each model: what a member adds, and which others copy one."""

import math

import numpy as np

from qprune.engine.arrays import Floats, Ints, Members
from qprune.engine.numerals import number_pair
from qprune.engine.reasons import STOPPED_EARLY, model_reasons
from qprune.engine.recipe import Recipe
from qprune.engine.results import Decision, ModelReason
from qprune.engine.run.outcome import MOST_TO_LEAVE_OUT, Outcome
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import METHODS

_COMPARED_VALUES = 2000
_BLOCK_VALUES = 2**16
_NEAR = 0.01
"""A near-copy differs from a member by less than this share of the member's squared error."""


def _scores_if_down(problem: Problem, ensemble: Recipe) -> dict[str, float]:
    """For each member, the score of the recipe as it stands on rows that lack that model."""
    if len(ensemble.members) > MOST_TO_LEAVE_OUT:
        return {}
    measure, limits, scores = problem.measure, problem.limits, {}
    names = [own.model for own in ensemble.lineup]
    needs = {name: limits.running([limits.positions[name]]) for name in names}
    gap = np.broadcast_to(np.nan, problem.predictions.shape[1:])
    for member, down in zip(ensemble.members, limits.members_of(ensemble), strict=True):
        columns = {name: gap if down in needs[name] else problem.columns[name] for name in names}
        combined = measure.answered(ensemble.combine(columns))
        scores[member.model] = measure.score_recipe(ensemble, combined)
    return scores


def reasons(outcome: Outcome, decision: Decision | None) -> list[ModelReason]:
    problem, best, limits = outcome.problem, outcome.best, outcome.problem.limits
    members, cut_short = limits.members_of(best.ensemble), outcome.cut_short
    is_as_found = not (cut_short or outcome.fell_back)
    weighed = is_as_found and METHODS[problem.spec.method].weighs_every_model
    if outcome.fell_back:
        passed_over = "Left out: on held-out rows, one model did better than the ensemble."
    elif weighed:
        passed_over = "Adds too little to the chosen members."
    elif cut_short:
        passed_over = STOPPED_EARLY
    else:
        passed_over = f"Not chosen by `{problem.spec.method}`."
    measured = {
        model: f"A near-copy of the member {limits.names[member]}."
        for model, member in _originals(problem, members).items()
    }
    for model, own in enumerate(problem.summary.models):
        if own.share < 1 and model not in members:
            measured[model] = f"Not chosen. It has {100 * own.share:.3g}% of the rows."
    if len(members) == 1 and weighed:
        measured[members[0]] = "The only member: no other model adds enough within the limits."
    for model, (_, score) in outcome.without_each.items():
        change = number_pair(best.score, score, "to")
        measured[model] = f"Without it, {problem.spec.metric} goes from {change}."
        is_harmful = problem.metric.gain(score, best.score) > 1e-9 * abs(score)
        if is_harmful and model not in limits.include:
            measured[model] += f" It stays because {_why_it_stays(problem, decision, cut_short)}."
    scores = outcome.singles.scores.tolist()
    lead = scores[outcome.singles.leader]
    models = model_reasons(problem.spec, limits, best.ensemble, scores, lead, measured, passed_over)
    if_down = {} if outcome.cancelled else _scores_if_down(problem, best.ensemble)
    for reason in models:
        reason.score_if_down = if_down.get(reason.model)
    return models


def _why_it_stays(problem: Problem, decision: Decision | None, cut_short: bool) -> str:
    """Of a member without which the uploaded rows score better."""
    if cut_short:
        return "the search was stopped early"
    if problem.spec.method != "auto":
        return f"`{problem.spec.method}` did not end on the subset without it"
    if decision and decision.action != "switch":
        return "it is in the incumbent, and no change is expected to gain `switch_price`"
    return "`auto` chooses by a blend of many models, which is less noisy than this score"


def _originals(problem: Problem, members: Members) -> dict[int, int]:
    """For each near-copy, its member, judged on an even sample of the rows that have weight."""
    library, at = problem.library, list(members)
    rows = np.flatnonzero(library.row_weights)
    even = slice(None, None, max(1, len(rows) * problem.predictions[0, 0].size // _COMPARED_VALUES))
    sample, is_every_row = rows[even], len(rows) == library.rows
    truth = problem.task.targets(library.labels[sample], math.prod(library.row_shape))
    scales = None if problem.measure.scales is None else problem.measure.scales[sample, None]

    def errors(models: Ints) -> Floats:
        chosen = problem.predictions[(models, even) if is_every_row else np.ix_(models, sample)]
        by_row = np.asarray(chosen - truth, float).reshape(len(models), len(sample), -1)
        return np.asarray(by_row if scales is None else by_row / scales).reshape(len(models), -1)

    others = np.setdiff1d(np.arange(len(library.models)), at)
    if not len(others):
        return {}
    of_members, originals = errors(np.array(at)), {}
    sizes = np.einsum("ij,ij->i", of_members, of_members)
    step = _BLOCK_VALUES // max(of_members.shape) + 1
    for block in np.split(others, range(step, len(others), step)):
        own = errors(block)
        gaps = np.einsum("ij,ij->i", own, own)[:, None] + sizes - 2 * (own @ of_members.T)
        for near in np.flatnonzero((gaps <= _NEAR * sizes).any(1)):
            originals[int(block[near])] = members[gaps[near].argmin()]
    return originals
