"""In plain words: the answer, and how far to trust it."""

import math
from collections.abc import Iterator

import numpy as np

from qprune.engine.numerals import number, number_pair
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.results import FrontPoint, SingleBaseline
from qprune.engine.run.outcome import Outcome
from qprune.engine.scoring import resampling
from qprune.engine.scoring.folds import clusterings
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import METHODS

_SEVERAL_TIMES = 3
_SIMILAR_COST = 1.1
"""Without a budget, a fixed subset rivals a cascade at up to this many times its mean cost."""


def conclusion(outcome: Outcome) -> str:
    parts = [_answer(outcome), _correction(outcome), *_verdict(outcome)]
    if outcome.problem.measure.scales is not None:
        parts.append("In the overall scores, each series' errors are divided by its typical error.")
    parts += [_price(outcome), _fixed_subset(outcome), outcome.trade_off()]
    return " ".join(filter(None, [*parts, outcome.at_operating_point[0]]))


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
        whole = outcome.problem.limits.cost(outcome.problem.limits.members_of(ensemble))
        return (
            f"{early}The cascade deploys {ensemble.size} of the {models:,} models. A row costs "
            f"{number(ensemble.cost)} on average, and {number(ensemble.worst_cost)} at worst. "
            f"That saves {number(100 * (1 - ensemble.cost / whole), 3)}% of the {number(whole)} "
            "that running them all would cost."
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


def _verdict(outcome: Outcome) -> Iterator[str]:
    """What to expect on new rows."""
    spec, estimate, ensemble = outcome.problem.spec, outcome.estimate, outcome.best.ensemble
    if estimate is None or outcome.comparison is None:
        own = f"Its {spec.metric} of {number(outcome.best.score)}"
        yield f"{own} is on the rows that chose it, so expect a somewhat worse score on new rows."
        if spec.estimate:
            why = "the job was cancelled" if outcome.cancelled else "time ran out"
            why = str(outcome.validation.held_out.obstacle) if outcome.validation else why
            yield f"There is no estimate: {why}."
        return
    rival = "the best single model" if spec.baseline is None else "the baseline"
    is_set_aside = estimate.fell_back and spec.baseline is None  # as `_answer` has said
    if not is_set_aside:
        subject = "that model" if estimate.fell_back else "it"
        is_clear = estimate.verdict != "unclear"
        verdict = f"{estimate.verdict} than" if is_clear else "not clearly different from"
        scores = outcome.against(estimate.score, estimate.baseline_score)
        yield f"On held-out rows {subject} is {verdict} {rival}: {scores}."
        recalibrated = COMBINERS[ensemble.combiner].recalibrates and len(ensemble.lineup) == 1
        if recalibrated and estimate.verdict == "better" and spec.baseline is None:
            yield "The whole gain comes from recalibrating that model, not from an ensemble."
    if figures := outcome.comparison.without_gaps():
        model, absence, ours, theirs = figures
        yield (
            f"That comparison charges {model} for its gaps: it lacks "
            f"{number(100 * absence, 3)}% of those rows, which are scored as a constant's. On "
            f"the rows that it has, the ensemble has {outcome.against(ours, theirs)}."
        )
    if (series := estimate.series) is None or series.count == 1:
        return
    worst = series.worst
    if series.better or not math.isclose(worst.score, worst.baseline_score):  # or it is the rival
        subject = "That ensemble" if is_set_aside else "It"
        is_series = outcome.problem.library.times is not None or spec.scale_series
        units = "series" if is_series else "groups"
        name = "" if worst.name is None else f" (on {worst.name!r})"
        scores = outcome.against(worst.score, worst.baseline_score)
        yield f"{subject} beats {rival} on {series.better:,} of the {series.count:,} {units}."
        yield f"Where it compares worst{name}, it has {scores}."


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


def _price(outcome: Outcome) -> str:
    """The answer's cost beside the best single model's, if the dataset has costs."""
    problem, best, estimate = outcome.problem, outcome.best, outcome.estimate
    single = outcome.baselines.best_single
    if not problem.library.costs or (cost := _mean_cost(problem, best.ensemble)) == single.cost:
        return ""
    times = f"{number(cost / single.cost, 3)} times as much as" if single.cost else "more than"
    text = (
        f"A row costs {times} with the best single model, {single.model}: "
        f"{number_pair(cost, single.cost, 'against')}."
    )
    if not estimate or estimate.verdict != "unclear" or cost < _SEVERAL_TIMES * single.cost:
        return text
    text += " The rows show no clear gain for that price."
    picks: dict[str, FrontPoint | SingleBaseline] = {point.id: point for point in outcome.front}
    if problem.limits.allow_alone(problem.limits.positions[single.model]):
        picks = {"best_single": single} | picks
    costs = {name: _mean_cost(problem, pick.ensemble) for name, pick in picks.items()}
    for name in sorted((name for name in picks if costs[name] < cost), key=costs.__getitem__):
        pick = picks[name]
        # The verdict has compared that model on held-out rows, where the answer is not flattered.
        is_level = pick is single and problem.spec.baseline is None
        if is_level or not _clearly_beats(problem, best.ensemble, pick.ensemble):
            return (
                f"{text} The cheapest choice that they cannot tell from it is `pick={name}`, which "
                f"costs {number(costs[name])} and has {outcome.against(pick.score, best.score)} "
                "on the uploaded rows."
            )
    return text


def _mean_cost(problem: Problem, recipe: Recipe) -> float:
    """On the uploaded rows. A recipe's own `cost` leaves out its stand-ins."""
    if not recipe.stand_ins:
        return recipe.cost
    models = np.array([problem.limits.positions[own.model] for own in recipe.lineup])
    ways, rows = np.unique(recipe.outcome(problem.columns).ran, axis=0, return_counts=True)
    costs = [problem.limits.cost(tuple(models[way].tolist())) for way in ways]
    return float(np.average(costs, weights=rows))


def _clearly_beats(problem: Problem, ours: Recipe, theirs: Recipe) -> bool:
    """Whether the gain's 95% interval is above 0, in a paired bootstrap of the uploaded rows."""
    measure, library = problem.measure, problem.library
    deployed = [measure.as_deployed(recipe, problem.combine(recipe)) for recipe in (ours, theirs)]
    gain = measure.metric.gain(*map(measure.score_deployed, deployed))
    first, second = (resampling.resampler(measure, own) for own in deployed)
    random = np.random.default_rng(problem.spec.seed)
    for clusters in clusterings(library, np.arange(library.rows)):
        units = int(clusters.max()) + 1
        drawn = (resampling.draw_with_replacement(random, units) for _ in range(resampling.SAMPLES))
        samples = (counts[:, clusters] for counts in drawn)
        spread = np.nanstd([first(counts)[0] - second(counts)[0] for counts in samples], ddof=1)
        if gain <= resampling.margin_of_error(spread, units, 0.975):
            return False
    return True


def _models(recipe: Recipe) -> set[str]:
    return {member.model for member in recipe.members}
