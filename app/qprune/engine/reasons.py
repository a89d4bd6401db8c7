"""In plain words: why each model is in an answer, or is not. This needs no predictions."""

from collections.abc import Mapping, Sequence
from math import isnan

from qprune.engine.numerals import number, number_pair
from qprune.engine.recipe import Recipe
from qprune.engine.results import ModelReason
from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.metrics import METRICS

STOPPED_EARLY = "Not chosen by the time that the search was stopped."
_WEAK = 1.25
"""A weak model falls short of perfect by this many times as much as the best one."""


def model_reasons(
    spec: Spec,
    limits: Limits,
    ensemble: Recipe,
    scores: Sequence[float],
    lead: float,
    measured: Mapping[int, str],
    passed_over: str,
) -> list[ModelReason]:
    """`scores` are the models' own, NaN if unknown, and `lead` is the best single model's.

    `measured` is what the predictions show: what a member adds, or that a model is a near-copy.
    `passed_over` is for a model that nothing else explains.
    """
    metric, members = METRICS[str(spec.metric)], limits.members_of(ensemble)
    chosen = dict(zip(members, ensemble.members, strict=True))
    candidates, pool, running = set(limits.candidates), set(limits.pool), limits.running(members)
    excluded, fitting = set(limits.find("exclude", spec.exclude)), set(limits.open(members))
    least_sizes, least_costs = limits.with_each(limits.include)
    sizes = limits.with_each(members)[0]
    is_per_row = METHODS[spec.method].is_per_row  # so a costly model could have run on a few rows
    stand_ins = {own.model: place for place, own in enumerate(ensemble.stand_ins, 1)}

    def why_chosen(model: int) -> str:
        if len(members) == 1:
            return "The only member."
        if (share := chosen[model].share) is not None:
            return f"A member, which runs on {100 * share:.3g}% of the rows."
        return f"A member, with weight {number(chosen[model].weight)}."

    def why(model: int, score: float) -> str:
        if model in chosen:
            asked_for = " `include` asks for it." if model in limits.include else ""
            return (measured.get(model) or why_chosen(model)) + asked_for
        if model in running:
            return "Not a member, but it must run: a stacked member reads its predictions."
        if place := stand_ins.get(limits.names[model]):
            return f"Stand-in number {place}, which runs in the place of an absent member."
        if model in limits.stopped:
            return "Stopped: the newest rows lack it, or a model that it needs."
        if model in excluded:
            return "Excluded by `exclude`."
        if model in limits.barred:
            return "Excluded: it needs a model in `exclude`."
        if limits.names[model] == spec.baseline:
            return "Excluded: it is the `baseline`."
        if model not in candidates:
            if spec.candidates is not None:
                return "Excluded: it is not among the `candidates`."
            return "Excluded: it is an ensemble or stacked model, and `requires` lacks its inputs."
        if model not in pool:
            if least_sizes[model] > limits.max_members:
                return f"Too large: with it, {least_sizes[model]} models run, over `max_members`."
            if not is_per_row:
                cost = number(least_costs[model])
                return f"Too costly: with it, the cost is {cost}, over `max_cost`."
        if model in measured:
            return measured[model]
        if metric.loss(score) > _WEAK * metric.loss(lead):
            return (
                f"Too weak: {spec.metric} {number_pair(score, lead, 'against')} for the best model."
            )
        if model in fitting:
            return passed_over
        if sizes[model] > limits.max_members:
            return "No room: `max_members` is reached."
        if is_per_row:
            return passed_over
        return "Too costly: adding it to the members would exceed `max_cost`."

    return [
        ModelReason(
            model=name, selected=m in chosen, score=None if isnan(s) else s, reason=why(m, s)
        )
        for m, (name, s) in enumerate(zip(limits.names, scores, strict=True))
    ]
