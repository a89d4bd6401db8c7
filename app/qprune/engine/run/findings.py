"""What to look at before deploying a run's answer."""

from collections.abc import Iterator

from qprune.engine.deployability import NOTABLE_LOSS, of_own_score
from qprune.engine.findings import Finding
from qprune.engine.numerals import number
from qprune.engine.run.outcome import Outcome
from qprune.errors import listing

_OVERRUN = 1.1
"""A cascade whose held-out rows cost this many times `max_cost` gets a warning."""


def findings_of(outcome: Outcome) -> Iterator[Finding]:
    yield from _of_spec(outcome)
    yield from _of_scores(outcome)
    budget, recipe = outcome.problem.spec.max_cost, outcome.best.ensemble
    spent = next((p.held_out_cost for p in outcome.front if p.ensemble == recipe), None) or 0
    if budget is not None and (recipe.worst_cost or 0) > budget and spent > _OVERRUN * budget:
        yield Finding(
            code="cost",
            message=f"The cascade may exceed `max_cost`: held-out rows cost {number(spent)} on "
            f"average, and `max_cost` is {number(budget)}. New rows may be harder than those that "
            "it learned from. Lower `max_cost`, or use the method 'auto' to bound every row.",
        )
    if forced := sorted(outcome.problem.library.benched & {m.model for m in recipe.members}):
        message = (
            f"The ensemble runs {listing(forced)}, which the checks of the batches left out of "
            "selection. Add a batch of rows that passes them, or change `include` or `candidates`."
        )
        yield Finding(code="benched_member", models=forced, message=message, blocking=True)
    if outcome.comparison and (levels := outcome.comparison.far_off_levels):
        others = f" So are {len(levels) - 1} more levels." if len(levels) > 2 else ""
        others = f" So is the level {levels[1].level:g}." if len(levels) == 2 else others
        yield Finding(
            code="coverage",
            message=f"The coverage of the {levels[0].level:g} quantile is far off: "
            f"{levels[0].share:.1%} of the held-out labels are at or below it, not "
            f"{100 * levels[0].level:g}%.{others} See `estimate.coverage`, and recalibrate "
            "the models before you rely on these intervals.",
        )
    text, supported = outcome.at_operating_point
    if not supported:
        yield Finding(code="operating_point", message=f"The operating point may not hold. {text}")


def _of_spec(outcome: Outcome) -> Iterator[Finding]:
    spec, library, limits = outcome.problem.spec, outcome.problem.library, outcome.problem.limits
    running = [library.models[m] for m in sorted(limits.running(limits.candidates))]
    unpriced = [model for model in running if model not in library.costs]
    if spec.max_cost is not None and library.costs and unpriced:
        yield Finding(
            code="cost",
            models=unpriced,
            message=f"`costs` leaves out {listing(unpriced)}, so each counts as 1 towards "
            "`max_cost`. Give every model a cost, in the same unit.",
        )
    if spec.operating_point and (costs := spec.operating_point.get("error_costs")):
        errors = len(library.classes) * (len(library.classes) - 1)
        listed = sum(true != predicted for true, row in costs.items() for predicted in row)
        if listed < errors:
            yield Finding(
                code="operating_point",
                message=f"`error_costs` lists {listed:,} of the {errors:,} possible errors, "
                "and each of the others counts as 1. List them all, in the same unit.",
            )


def _of_scores(outcome: Outcome) -> Iterator[Finding]:
    problem, comparison, estimate = outcome.problem, outcome.comparison, outcome.estimate
    spec, measure, metric = problem.spec, problem.measure, problem.metric
    single, score, rows = outcome.baselines.best_single, outcome.best.score, problem.library.rows
    rounding = 1e-9 * abs(score)
    to_take_it = f"`pick=best_single` gives that model, {single.model}."
    if estimate is None:
        yield from of_own_score(spec, rows, score, single.score, single.model)
        if isinstance(baseline := spec.baseline, str):
            theirs = problem.single(problem.limits.positions[baseline])[1]
            yield from of_own_score(spec, rows, score, theirs, None)
        elif baseline is not None:
            deployed = measure.as_deployed(baseline, problem.combine(baseline))
            yield from of_own_score(spec, rows, score, measure.score_deployed(deployed), None)
    if comparison and not comparison.falls_back:
        ours, theirs = (metric.loss(comparison.scores[name]) for name in ("ensemble", "single"))
        if comparison.loses_to_single or ours > NOTABLE_LOSS * theirs + rounding:
            how = "is" if comparison.loses_to_single else "may be"
            yield Finding(
                code="worse_than_baseline",
                models=[single.model],
                message=f"The answer {how} worse than the best single model: on held-out rows, "
                f"{outcome.against_single()}. {outcome.trade_off() or to_take_it}",
                blocking=comparison.loses_to_single and not comparison.loses_on_purpose,
            )
    if estimate and estimate.verdict == "worse" and spec.baseline is not None:
        yield Finding(
            code="worse_than_baseline",
            message="The answer is worse than the `baseline` on held-out rows. Keep the baseline.",
            blocking=not (comparison and comparison.loses_on_purpose),
        )
    # Forward folds hold out other rows than those that the constant was scored on.
    if comparison and problem.library.times is None:
        score = comparison.scores["single" if comparison.falls_back else "ensemble"]
    # An operating point trades the metric away on purpose.
    is_useless = metric.gain(score, measure.empty_score) <= rounding
    if is_useless and not (spec.operating_point and measure.judges_decisions):
        yield Finding(
            code="no_skill",
            message=f"The answer does no better than a constant: "
            f"{outcome.against(score, measure.empty_score)}. Check that the "
            "predictions belong to these rows and classes.",
            blocking=True,
        )
