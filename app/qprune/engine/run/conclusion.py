"""In plain words: the answer, and how far to trust it."""

import math

from qprune.engine.numerals import number
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.results import FrontPoint
from qprune.engine.run.outcome import Outcome
from qprune.engine.run.price import price, saving
from qprune.engine.run.scaling import ScaledProblem
from qprune.engine.spec.methods import METHODS

_SIMILAR_COST = 1.1
"""Without a budget, a fixed subset rivals a cascade at up to this many times its mean cost."""


def conclusion(outcome: Outcome) -> str:
    writers = _answer, _correction, _verdict, _gaps, _series, _scaling, price, _fixed_subset
    parts = [*(write(outcome) for write in writers), outcome.trade_off()]
    return " ".join(filter(None, [*parts, outcome.at_operating_point()[0]]))


def _answer(outcome: Outcome) -> str:
    ensemble, models = outcome.best.ensemble, len(outcome.problem.library.models)
    if outcome.fell_back:
        return (
            f"The best single model, {ensemble.members[0].model}, is the answer, unchanged. "
            "The ensemble that the search found was set aside, because on held-out rows it is "
            f"worse than the best single model: {outcome.against_single()}."
        )
    if ensemble.stand_ins and not outcome.cut_short:
        return (
            f"A row runs {ensemble.size} of the {models:,} models. Where a member is absent, "
            "a stand-in takes its place."
        )
    if ensemble.size == 1 and not outcome.cut_short:
        return f"One model alone is the answer: {ensemble.members[0].model}."
    early = "The search was stopped early, so this is its best so far. " * outcome.cut_short
    if ensemble.stages and ensemble.worst_cost and ensemble.cost < ensemble.worst_cost:
        return (
            f"{early}The cascade deploys {ensemble.size} of the {models:,} models. A row costs "
            f"{number(ensemble.cost)} on average, and {number(ensemble.worst_cost)} at worst. "
            f"{saving(outcome.problem, ensemble)}"
        )
    return f"{early}The ensemble runs {ensemble.size} of the {models:,} models."


def _correction(outcome: Outcome) -> str:
    if outcome.corrections is None:
        return ""
    if not outcome.corrections:
        return "A fitted correction adjusts its probabilities, and changes no row's class."
    first = outcome.corrections[0]
    return (
        f"A fitted correction adjusts its answers, most often from {first.before!r} "
        f"to {first.after!r} ({100 * first.share:.2g}% of the rows)."
    )


def _verdict(outcome: Outcome) -> str:
    spec, estimate, ensemble = outcome.problem.spec, outcome.estimate, outcome.best.ensemble
    if estimate is None:
        obstacle = "the job was cancelled" if outcome.cancelled else "time ran out"
        obstacle = outcome.held_out.obstacle if outcome.held_out else obstacle
        missing = f" There is no estimate: {obstacle}." if spec.estimate else ""
        return (
            f"Its {spec.metric} of {number(outcome.best.score)} is on the rows that chose it, "
            f"so expect a somewhat worse score on new rows.{missing}"
        )
    if estimate.fell_back and spec.baseline is None:
        return ""
    subject = "that model" if estimate.fell_back else "it"
    is_clear = estimate.verdict != "unclear"
    verdict = f"{estimate.verdict} than" if is_clear else "not clearly different from"
    scores = outcome.against(estimate.score, estimate.baseline_score)
    text = f"On held-out rows {subject} is {verdict} {_rival(outcome)}: {scores}."
    recalibrated = COMBINERS[ensemble.combiner].recalibrates and len(ensemble.lineup) == 1
    if recalibrated and estimate.verdict == "better" and spec.baseline is None:
        text += " The whole gain comes from recalibrating that model, not from an ensemble."
    return text


def _gaps(outcome: Outcome) -> str:
    if not (outcome.held_out and (own := outcome.held_out.without_gaps())):
        return ""
    return (
        f"That comparison charges {own.model} for its gaps: it lacks "
        f"{number(100 * own.absence, 3)}% of those rows, which are scored as a constant's. On "
        f"the rows that it has, the ensemble has {outcome.against(own.score, own.model_score)}."
    )


def _series(outcome: Outcome) -> str:
    spec, estimate = outcome.problem.spec, outcome.estimate
    if estimate is None or (series := estimate.series) is None or series.count == 1:
        return ""
    worst = series.worst
    if not series.better and math.isclose(worst.score, worst.baseline_score, rel_tol=1e-9):
        return ""  # it is the baseline
    subject = "That ensemble" if estimate.fell_back and spec.baseline is None else "It"
    is_series = outcome.problem.library.times is not None or spec.scale_series
    units = "series" if is_series else "groups"
    scores = outcome.against(worst.score, worst.baseline_score)
    name = "" if worst.name is None else f" (on {worst.name!r})"
    return (
        f"{subject} beats {_rival(outcome)} on {series.better:,} of the {series.count:,} {units}. "
        f"Where it compares worst{name}, it has {scores}."
    )


def _scaling(outcome: Outcome) -> str:
    if not isinstance(outcome.problem, ScaledProblem):
        return ""
    return "In the overall scores, each series' errors are divided by its typical error."


def _fixed_subset(outcome: Outcome) -> str:
    """Whether the method `cascade` has anything over running the same models on every row."""
    spec, recipe, metric = outcome.problem.spec, outcome.best.ensemble, outcome.problem.metric
    if not (METHODS[spec.method].is_per_row and recipe.stages) or outcome.cut_short:
        return ""
    if all(member.share == 1 for member in recipe.members):
        plain = (point for point in outcome.front if not point.ensemble.stages)
        same = next((p.id for p in plain if _models(p.ensemble) == _models(recipe)), None)
        pick = "" if same is None else f": `pick={same}` gives it as an ordinary recipe"
        return f"Every row runs the same models, so a fixed subset does as well{pick}."
    most = _SIMILAR_COST * recipe.cost if spec.max_cost is None else spec.max_cost
    own = next(point for point in outcome.front if point.ensemble == recipe)
    alike = (p for p in outcome.front if (p.held_out_score is None) == (own.held_out_score is None))
    rivals = [point for point in alike if not point.ensemble.stages and point.cost <= most]
    if not rivals:
        return ""

    def score(point: FrontPoint) -> float:
        return point.score if point.held_out_score is None else point.held_out_score

    rival = min(rivals, key=lambda point: metric.loss(score(point)))
    rows = "the rows that chose them" if own.held_out_score is None else "held-out rows"
    figures = f"{outcome.against(score(rival), score(own))} on {rows}"
    if metric.loss(score(rival)) > (1 + spec.params["price"]) * metric.loss(score(own)):
        limit = "at about that cost" if spec.max_cost is None else "within `max_cost`"
        return f"The best fixed subset {limit} has {figures}."
    return (
        f"A fixed subset does as well, and is simpler to deploy: `pick={rival.id}` costs "
        f"{number(rival.cost)} and has {figures}."
    )


def _rival(outcome: Outcome) -> str:
    return "the best single model" if outcome.problem.spec.baseline is None else "the baseline"


def _models(recipe: Recipe) -> set[str]:
    return {member.model for member in recipe.members}
