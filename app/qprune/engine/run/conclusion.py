"""In plain words: the answer, how far to trust it, and what to look at before deploying it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from qprune.engine.deployability import NOTABLE_LOSS, of_own_score
from qprune.engine.findings import Finding
from qprune.engine.numerals import number, number_pair
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import COMBINERS
from qprune.engine.results import Achieved, Baselines, ClassChange, Estimate, FrontPoint, Snapshot
from qprune.engine.run.coverage import HeldOutCoverage
from qprune.engine.run.estimate import WithoutGaps
from qprune.engine.run.price import price, saving
from qprune.engine.run.scaling import ScaledProblem
from qprune.engine.run.verdict import Comparison
from qprune.engine.scoring.decisions import achieved
from qprune.engine.scoring.problem import Problem
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.operating_point import rule_of
from qprune.errors import listing

_SIMILAR_COST = 1.1
"""Without a budget, a fixed subset rivals a cascade at up to this many times its mean cost."""
_NOTABLE_OVERRUN = 1.1
"""A cascade whose held-out rows cost this many times `max_cost` gets a warning."""


@dataclass(frozen=True)
class Outcome:
    """How a run ended."""

    problem: Problem
    best: Snapshot
    baselines: Baselines
    estimate: Estimate | None
    comparison: Comparison | None
    coverage: HeldOutCoverage | None
    cut_short: bool
    obstacle: str
    """Why there is no estimate, if one was wanted."""
    front: list[FrontPoint]
    without_gaps: WithoutGaps | None
    corrections: list[ClassChange] | None

    def conclusion(self) -> str:
        parts = [self._answer(), self._correction(), self._verdict(), self._gaps()]
        parts += [self._series(), self._scaling()]
        single = self.baselines.best_single
        parts += [price(self.problem, self.best, single, self.estimate, self.front)]
        parts += [self._fixed_subset(), self._trade(), self._operating_point()[0]]
        return " ".join(filter(None, parts))

    def _correction(self) -> str:
        if self.corrections is None:
            return ""
        if not self.corrections:
            return "A fitted correction adjusts its probabilities, and changes no row's class."
        first = self.corrections[0]
        return (
            f"A fitted correction adjusts its answers, most often from {first.before!r} "
            f"to {first.after!r} ({100 * first.share:.2g}% of the rows)."
        )

    def _answer(self) -> str:
        ensemble, models = self.best.ensemble, len(self.problem.library.models)
        if self.estimate and self.estimate.fell_back:
            return (
                f"The best single model, {ensemble.members[0].model}, is the answer, unchanged. "
                "The ensemble that the search found was set aside, because on held-out rows it is "
                f"worse than the best single model: {self._against_single()}."
            )
        if ensemble.stand_ins and not self.cut_short:
            return (
                f"A row runs {ensemble.size} of the {models:,} models. Where a member is absent, "
                "a stand-in takes its place."
            )
        if ensemble.size == 1 and not self.cut_short:
            return f"One model alone is the answer: {ensemble.members[0].model}."
        early = "The search was stopped early, so this is its best so far. " * self.cut_short
        if ensemble.stages and ensemble.worst_cost and ensemble.cost < ensemble.worst_cost:
            return (
                f"{early}The cascade deploys {ensemble.size} of the {models:,} models. A row costs "
                f"{number(ensemble.cost)} on average, and {number(ensemble.worst_cost)} at worst. "
                f"{saving(self.problem, ensemble)}"
            )
        return f"{early}The ensemble runs {ensemble.size} of the {models:,} models."

    def _fixed_subset(self) -> str:
        """Whether the method `cascade` has anything over running the same models on every row."""
        spec, recipe, metric = self.problem.spec, self.best.ensemble, self.problem.measure.metric
        if not (METHODS[spec.method].is_per_row and recipe.stages) or self.cut_short:
            return ""
        if all(member.share == 1 for member in recipe.members):
            plain = (point for point in self.front if not point.ensemble.stages)
            same = next((p.id for p in plain if _models(p.ensemble) == _models(recipe)), None)
            pick = "" if same is None else f": `pick={same}` gives it as an ordinary recipe"
            return f"Every row runs the same models, so a fixed subset does as well{pick}."
        most = _SIMILAR_COST * recipe.cost if spec.max_cost is None else spec.max_cost
        own = next(point for point in self.front if point.ensemble == recipe)
        alike = (
            p for p in self.front if (p.held_out_score is None) == (own.held_out_score is None)
        )
        rivals = [point for point in alike if not point.ensemble.stages and point.cost <= most]
        if not rivals:
            return ""

        def score(point: FrontPoint) -> float:
            return point.score if point.held_out_score is None else point.held_out_score

        rival = min(rivals, key=lambda point: metric.loss(score(point)))
        rows = "the rows that chose them" if own.held_out_score is None else "held-out rows"
        figures = f"{metric.name} {number_pair(score(rival), score(own), 'against')} on {rows}"
        if metric.loss(score(rival)) > (1 + spec.params["price"]) * metric.loss(score(own)):
            limit = "at about that cost" if spec.max_cost is None else "within `max_cost`"
            return f"The best fixed subset {limit} has {figures}."
        return (
            f"A fixed subset does as well, and is simpler to deploy: `pick={rival.id}` costs "
            f"{number(rival.cost)} and has {figures}."
        )

    def _trade(self) -> str:
        if not (self.comparison and self.comparison.loses_on_purpose):
            return ""
        return (
            f"It gives up some {self.problem.spec.metric} on purpose, to meet the operating point "
            "better than the best single model does."
        )

    def _against_single(self) -> str:
        assert self.comparison is not None
        ours, single = self.comparison.scores["ensemble"], self.comparison.scores["single"]
        return f"{self.problem.spec.metric} {number_pair(ours, single, 'against')}"

    def _verdict(self) -> str:
        spec, estimate, ensemble = self.problem.spec, self.estimate, self.best.ensemble
        if estimate is None:
            missing = f" There is no estimate: {self.obstacle}." if spec.estimate else ""
            return (
                f"Its {spec.metric} of {number(self.best.score)} is on the rows that chose it, "
                f"so expect a somewhat worse score on new rows.{missing}"
            )
        if estimate.fell_back and spec.baseline is None:
            return ""
        subject = "that model" if estimate.fell_back else "it"
        other = "the best single model" if spec.baseline is None else "the baseline"
        verdict = {"unclear": "not clearly different from"}.get(estimate.verdict)
        scores = number_pair(estimate.score, estimate.baseline_score, "against")
        text = (
            f"On held-out rows {subject} is {verdict or f'{estimate.verdict} than'} {other}: "
            f"{spec.metric} {scores}."
        )
        recalibrated = COMBINERS[ensemble.combiner].recalibrates and len(ensemble.lineup) == 1
        if recalibrated and estimate.verdict == "better" and spec.baseline is None:
            text += " The whole gain comes from recalibrating that model, not from an ensemble."
        return text

    def _gaps(self) -> str:
        if (own := self.without_gaps) is None:
            return ""
        return (
            f"That comparison charges {own.model} for its gaps: it lacks "
            f"{number(100 * own.absence, 3)}% of those rows, which are scored as a constant's. On "
            f"the rows that it has, the ensemble has {self.problem.spec.metric} "
            f"{number_pair(own.score, own.model_score, 'against')}."
        )

    def _series(self) -> str:
        spec, estimate = self.problem.spec, self.estimate
        if estimate is None or (series := estimate.series) is None or series.count == 1:
            return ""
        worst = series.worst
        if not series.better and math.isclose(worst.score, worst.baseline_score, rel_tol=1e-9):
            return ""  # it is the baseline
        subject = "That ensemble" if estimate.fell_back and spec.baseline is None else "It"
        other = "the best single model" if spec.baseline is None else "the baseline"
        units = (
            "groups" if self.problem.library.times is None and not spec.scale_series else "series"
        )
        name = "" if worst.name is None else f" (on {worst.name!r})"
        return (
            f"{subject} beats {other} on {series.better:,} of the {series.count:,} {units}. "
            f"Where it compares worst{name}, it has {spec.metric} "
            f"{number_pair(worst.score, worst.baseline_score, 'against')}."
        )

    def _scaling(self) -> str:
        if not isinstance(self.problem, ScaledProblem):
            return ""
        return "In the overall scores, each series' errors are divided by its typical error."

    def _operating_point(self) -> tuple[str, bool]:
        """What the decisions achieve, and whether that is what was asked for."""
        problem, recipe = self.problem, self.best.ensemble
        if not (point := problem.spec.operating_point):
            return "", True
        rows, figures = "held-out rows", self.estimate and self.estimate.operating_point
        if not figures:
            decisions = problem.decisions(recipe)
            rows, figures = "the uploaded rows", achieved(point, decisions, problem.library)
        text = f"On {rows} its decisions have {_describe(figures)}."
        if figures.supported:
            return text, True
        rule, target = rule_of(point)
        if "error_costs" in point:
            why = "always predicting one class costs no more. Check the costs and the models."
        elif target == 1 and rule != "alert_rate":
            why = "no number of rows can prove that there will be no errors. Ask for less than 1."
        else:
            why = (
                f"the decisions miss the target of {target:g}, or there are too few rows to "
                "confirm it. Change the target, or send more rows."
            )
        return f"{text} The rows cannot support this `{rule}`: {why}", False

    def findings(self) -> Iterator[Finding]:
        yield from self._findings_of_spec()
        yield from self._findings_of_scores()
        yield from self._findings_of_cost()
        if self.coverage and (levels := self.coverage.far_off()):
            others = f" So are {len(levels) - 1} more levels." if len(levels) > 2 else ""
            others = f" So is the level {levels[1].level:g}." if len(levels) == 2 else others
            yield Finding(
                code="coverage",
                message=f"The coverage of the {levels[0].level:g} quantile is far off: "
                f"{levels[0].share:.1%} of the held-out labels are at or below it, not "
                f"{100 * levels[0].level:g}%.{others} See `estimate.coverage`, and recalibrate "
                "the models before you rely on these intervals.",
            )
        text, supported = self._operating_point()
        if not supported:
            yield Finding(
                code="operating_point", message=f"The operating point may not hold. {text}"
            )

    def _findings_of_cost(self) -> Iterator[Finding]:
        budget, recipe = self.problem.spec.max_cost, self.best.ensemble
        spent = next((p.held_out_cost for p in self.front if p.ensemble == recipe), None)
        if budget is None or spent is None or (recipe.worst_cost or 0) <= budget:
            return
        if spent > _NOTABLE_OVERRUN * budget:
            yield Finding(
                code="cost",
                message=f"The cascade may exceed `max_cost`: held-out rows cost {number(spent)} on "
                f"average, and `max_cost` is {number(budget)}. New rows may be harder than those "
                "that it learned from. Lower `max_cost`, or use the method 'auto' to bound every "
                "row.",
            )

    def _findings_of_spec(self) -> Iterator[Finding]:
        spec, library, limits = self.problem.spec, self.problem.library, self.problem.limits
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

    def _findings_of_scores(self) -> Iterator[Finding]:
        measure, single, comparison = (
            self.problem.measure,
            self.baselines.best_single,
            self.comparison,
        )
        metric, score, estimate = measure.metric, self.best.score, self.estimate
        rounding = 1e-9 * abs(score)
        to_take_it = f"`pick=best_single` gives that model, {single.model}."
        spec, rows = self.problem.spec, self.problem.library.rows
        if estimate is None:
            yield from of_own_score(spec, rows, score, single.score, single.model)
            if spec.baseline is not None:
                yield from of_own_score(
                    spec, rows, score, self._baseline_score(spec.baseline), None
                )
        if comparison and "single" in comparison.scores and not comparison.falls_back:
            ours, theirs = (metric.loss(comparison.scores[name]) for name in ("ensemble", "single"))
            if comparison.loses_to_single or ours > NOTABLE_LOSS * theirs + rounding:
                how = "is" if comparison.loses_to_single else "may be"
                yield Finding(
                    code="worse_than_baseline",
                    models=[single.model],
                    message=f"The answer {how} worse than the best single model: on held-out rows, "
                    f"{self._against_single()}. {self._trade() or to_take_it}",
                    blocking=comparison.loses_to_single and not comparison.loses_on_purpose,
                )
        if estimate and estimate.verdict == "worse" and spec.baseline is not None:
            yield Finding(
                code="worse_than_baseline",
                message="The answer is worse than the `baseline` on held-out rows. "
                "Keep the baseline.",
                blocking=not (comparison and comparison.loses_on_purpose),
            )
        # Forward folds hold out other rows than those that the constant was scored on.
        if comparison and "single" in comparison.scores and self.problem.library.times is None:
            score = comparison.scores["single" if comparison.falls_back else "ensemble"]
        # An operating point trades the metric away on purpose.
        is_useless = metric.gain(score, measure.empty_score) <= rounding
        if is_useless and not (spec.operating_point and measure.judges_decisions):
            yield Finding(
                code="no_skill",
                message=f"The answer does no better than a constant: {metric.name} "
                f"{number_pair(score, measure.empty_score, 'against')}. Check that the "
                "predictions belong to these rows and classes.",
                blocking=True,
            )

    def _baseline_score(self, baseline: str | Recipe) -> float:
        """On the uploaded rows."""
        problem, measure = self.problem, self.problem.measure
        if isinstance(baseline, str):
            return problem.single(problem.library.models.index(baseline))[1]
        combined = problem.combine(baseline)
        return measure.score_deployed(measure.as_deployed(baseline, combined))


def _models(recipe: Recipe) -> set[str]:
    return {member.model for member in recipe.members}


def _describe(figures: Achieved) -> str:
    names = {
        "cost": "a mean cost",
        "precision": "a precision",
        "recall": "a recall",
        "alert_rate": "an alert rate",
    }
    values = {text: getattr(figures, field) for field, text in names.items()}
    *first, last = (f"{text} of {number(v, 3)}" for text, v in values.items() if v is not None)
    return f"{', '.join(first)} and {last}" if first else last
