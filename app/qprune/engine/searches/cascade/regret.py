"""What stopping with some answer loses on each row, against the reference and not the label."""

import numpy as np

from qprune.engine.arrays import Floats, Ints, on_rows
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.combiners import correction_inputs
from qprune.engine.row_metrics import PROBABILITY_FLOOR
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.correction import RIDGE, fit_correction

_MOST_ROWS = 5_000
_FEWEST_ROWS = 2_000
_MOST_VALUES = 2**19
_DIVERGENCE_SHARE = 0.3
"""Where only decisions or ranks count, this much of the divergence is added, as few change."""
_FEWEST_ERRORS = 5
_FEWEST_MISORDERED = 0.05
"""Pairs for each row: a smaller loss of the reference's ranking counts as this."""
_STANDARD_ERRORS = 2.0
"""By which a mean cost must stay under the budget, so that it also does on new rows."""


class _Ranking:
    """What a row adds to 1 − AUC by leaving its place in the reference's order.

    Swapping two rows whose probabilities are p and q misorders |p − q| more pairs, on average.
    """

    def __init__(self, target: Floats, weights: Floats) -> None:
        order = target.argsort()
        self._target, self._sorted, weights = target, target[order], weights[order]
        self._rows_below = np.append(0, weights.cumsum())
        self._positives_below = np.append(0, (weights * self._sorted).cumsum())
        misordered = (weights * (1 - self._sorted)) @ self._positives_below[:-1]
        self._unit = max(float(misordered) / len(target), _FEWEST_MISORDERED)
        self._own = self._crossed(target)

    def _crossed(self, scores: Floats) -> Floats:
        """The sum of p − q, over the rows whose q is below each row's score."""
        order, places = scores.argsort(), np.empty(len(scores), np.intp)
        places[order] = self._sorted.searchsorted(scores[order])  # far quicker in order
        return np.asarray(self._target * self._rows_below[places] - self._positives_below[places])

    def regrets(self, scores: Floats) -> Floats:
        """[rows]. Their mean is a share of the reference's 1 − AUC."""
        return (self._own - self._crossed(scores)) / self._unit


class Sample:
    """The rows that a policy is learned on: all of them, or a random part of a large library.

    `reference` is tuned like an answer, and `unit` is its loss on a row, in nats.
    """

    def __init__(self, problem: Problem, reference: Recipe, unit: float) -> None:
        self._problem, self._unit, library = problem, unit, problem.library
        most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // len(library.classes)))
        self.rows: Ints = np.arange(library.rows)
        if library.rows > most:
            random = np.random.default_rng(problem.spec.seed)
            self.rows = np.sort(random.choice(library.rows, most, replace=False))
        self._weights = library.row_weights[self.rows] / library.row_weights.mean()
        clusterings = (codes for codes in (library.groups, library.times) if codes is not None)
        self._clusterings = [codes[self.rows] for codes in clusterings]
        self._reference = reference
        self.doubt_peak = 0.5
        """The probability at which a binary answer is hardest to decide on."""
        self._linked: dict[str, Floats] = {}
        target = problem.task.probabilities(problem.combine(reference, self.rows))
        self._target = np.asfortranarray(target)
        self._log_target = np.log(self._target.clip(PROBABILITY_FLOOR))
        self._extra_costs: Floats | None = None
        """[rows, classes]: what each decision costs above the best, in shares of that."""
        self._ranking: _Ranking | None = None
        if problem.measure.judges_decisions or problem.spec.operating_point:
            self._weigh_decisions()
        elif problem.spec.metric == "roc_auc" and problem.task.has_threshold:
            self._ranking = _Ranking(self._target[:, 1], self._weights)

    def _weigh_decisions(self) -> None:
        reference, target = self._reference, self._target
        if reference.error_costs is not None:
            costs = reference.cost_matrix()
            costs = costs - costs.diagonal()[:, None]
            expected = target @ (costs / costs.max())
        elif reference.threshold is not None:  # the costs for which that threshold is the best
            self.doubt_peak = peak = float(np.clip(reference.threshold, 1e-6, 1 - 1e-6))
            expected = target[:, ::-1] * [1 - peak, peak] / max(peak, 1 - peak)
        else:
            expected = 1 - target
        least = expected.min(1)
        odds = min(self.doubt_peak, 1 - self.doubt_peak) / max(self.doubt_peak, 1 - self.doubt_peak)
        unit = max(float((self._weights * least).mean()), odds * _FEWEST_ERRORS / len(least))
        self._extra_costs = (expected - least[:, None]) / unit

    def pool_answer(self, fixed: Recipe) -> Floats:
        """That of one of the pool's many `log_linear` recipes, whose logarithms it keeps.

        Each class's rows lie together, which makes sums over the classes far quicker.
        """
        return self._problem.task.from_link(self._logits(fixed)[0])

    def correction(self, fixed: Recipe) -> Floats:
        """For a `log_linear` recipe, fitted to these rows' labels."""
        offset, logs = self._logits(fixed)
        labels = self._problem.library.labels[self.rows]
        return fit_correction(correction_inputs(logs), offset, labels, self._weights, RIDGE)

    def _logits(self, fixed: Recipe) -> tuple[Floats, list[Floats]]:
        """The answer's, and each member's."""
        assert fixed.clip is not None
        problem = self._problem
        for name in {member.model for member in fixed.members} - self._linked.keys():
            own = np.asarray(on_rows(problem.columns[name], self.rows), np.float64, order="F")
            self._linked[name] = problem.task.to_link(own, fixed.clip)
        logs = [self._linked[member.model] for member in fixed.members]
        terms = (member.weight * own for member, own in zip(fixed.members, logs, strict=True))
        logits = sum(terms, np.array(fixed.intercepts))
        if fixed.correction:
            logits += correction_inputs(logs) @ fixed.array("correction")
        return logits, logs

    def regrets(self, answer: Floats) -> Floats:
        """[rows], weighted. Their mean is a share of the reference's loss."""
        logs = np.log(self._problem.task.probabilities(answer).clip(PROBABILITY_FLOOR))
        regrets = np.einsum("rc,rc->r", self._target, self._log_target - logs) / self._unit
        if self._extra_costs is not None:
            decisions = self._reference.decisions(answer)
            extra = self._extra_costs[np.arange(len(answer)), decisions]
            regrets = extra + _DIVERGENCE_SHARE * regrets
        elif self._ranking is not None:
            regrets = self._ranking.regrets(answer) + _DIVERGENCE_SHARE * regrets
        return np.asarray(self._weights * regrets)

    def cost_bound(self, costs: Floats) -> float:
        """What the mean of these rows' costs is unlikely to exceed on new rows."""
        deviations = costs - costs.mean()
        variance = deviations @ deviations
        for codes in self._clusterings:  # the rows of a group or a time may be hard together
            variance = max(variance, np.square(np.bincount(codes, deviations)).sum())
        return float(costs.mean() + _STANDARD_ERRORS * np.sqrt(variance) / len(costs))
