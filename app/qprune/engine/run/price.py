"""In plain words: what a row costs, and whether something much cheaper does as well."""

import numpy as np
from scipy.special import stdtrit

from qprune.engine.numerals import number, number_pair
from qprune.engine.recipe import Recipe
from qprune.engine.results import FrontPoint, SingleBaseline
from qprune.engine.run.outcome import Outcome
from qprune.engine.scoring.folds import clusterings
from qprune.engine.scoring.problem import Problem
from qprune.engine.scoring.resampling import draw_with_replacement, resampler

_SEVERAL_TIMES = 3
_RESAMPLES = 200


def saving(problem: Problem, cascade: Recipe) -> str:
    """What a cascade saves by skipping members."""
    whole = problem.limits.cost(problem.limits.members_of(cascade))
    share = number(100 * (1 - cascade.cost / whole), 3)
    return f"That saves {share}% of the {number(whole)} that running them all would cost."


def price(outcome: Outcome) -> str:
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
    first, second = (resampler(measure, own) for own in deployed)
    random = np.random.default_rng(problem.spec.seed)
    for clusters in clusterings(library, np.arange(library.rows)):
        units = int(clusters.max()) + 1
        samples = (draw_with_replacement(random, units)[:, clusters] for _ in range(_RESAMPLES))
        spread = np.nanstd([first(counts)[0] - second(counts)[0] for counts in samples], ddof=1)
        if gain <= stdtrit(units - 1, 0.975) * spread * np.sqrt(units / (units - 1)):
            return False
    return True
