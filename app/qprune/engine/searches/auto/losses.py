"""Each task's features, with the smooth loss that a blend of them is fitted to."""

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import Features, gram

CLIP = 1e-3
WILDEST = 1e15
"""A block's squares must add up within float32."""
_WILDEST_LOSS = 1e9
_HUBER_CORNER = 0.3
"""Where the loss for `mae` turns from a parabola into a line, in errors of the best model."""
_PINBALL_CORNER = 0.1
"""The pinball loss is rounded within this share of a row's typical loss."""
_LEADING_MODELS = 8


def leading_mean(own_losses: Floats) -> Floats:
    """Equal weights on the few models that scored best."""
    first = own_losses.argsort(kind="stable")[:_LEADING_MODELS]
    first = first[own_losses[first] <= 2 * own_losses[first[0]]]
    weights = np.zeros(len(own_losses))
    weights[first] = 1 / len(first)
    return weights


class _Probabilities(Features):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        library, weights = problem.library, problem.fitting_weights
        others, rows = len(library.classes) - 1, np.count_nonzero(weights)
        if library.values == "labels":  # so that the best model alone is calibrated
            error = problem.upload_losses[self.candidates].min()
            self.clip = float(np.clip(error, 1 / rows, 0.2)) / others
        else:  # below any rate that matters
            support = np.bincount(library.labels, weights)
            self.clip = float(min(CLIP / others, max(support[support > 0].min(), 1) / rows / 50))


class LogOdds(_Probabilities):
    """Two classes, with the log loss."""

    def convert(self, predictions: Floats, rows: slice) -> Floats:
        odds = predictions.clip(self.clip, 1).astype(np.float32, copy=False)
        against = (1 - predictions).astype(np.float32, copy=False)
        odds /= against.clip(self.clip, 1, out=against)
        return np.asarray(np.log(odds, out=odds)[:, None])

    def mean(self, f: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(-f.clip(-40, 40))))

    def loss(self, block: int, f: Floats, targets: Floats) -> tuple[Floats, Floats]:
        losses = np.log(1 + np.exp(-np.abs(f))) + f * ((f > 0) - targets)
        return losses[:, 0], self.mean(f) - targets

    def curvature(self, block: int, f: Floats, targets: Floats) -> Floats:
        odds = np.exp(-np.abs(f))
        return np.asarray(odds / (1 + odds) ** 2)

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        z = self.of(block, models)[:, 0]
        totals, losses = np.exp(z), targets * z
        totals += 1
        return np.asarray(np.subtract(np.log(totals, out=totals), losses, out=losses))


class LogProbabilities(_Probabilities):
    """More classes, with the log loss."""

    def convert(self, predictions: Floats, rows: slice) -> Floats:
        logs = predictions.transpose(0, 2, 1).astype(np.float32, order="C")
        return np.asarray(np.log(logs.clip(self.clip, 2, out=logs), out=logs))

    def labels(self, block: int) -> Floats:
        labels = self.problem.library.labels[self.blocks[block]]
        return np.asarray(np.arange(self.intercepts)[:, None] == labels, np.float32)

    def _softmax(self, f: Floats) -> tuple[Floats, Floats, Floats]:
        """The probabilities, and the two terms of their logarithms."""
        f = f - f.max(-2, keepdims=True)
        mean = np.exp(f.clip(-40, 0))  # subnormal numbers are slow
        total = mean.sum(-2)
        mean /= total[..., None, :]
        return mean, f, np.log(total)

    def mean(self, f: Floats) -> Floats:
        return self._softmax(f)[0]

    def loss(self, block: int, f: Floats, targets: Floats) -> tuple[Floats, Floats]:
        mean, f, log_total = self._softmax(f)
        return log_total - np.einsum("fcr,cr->fr", f, targets), mean - targets

    def curvature(self, block: int, f: Floats, targets: Floats) -> Floats:
        """It is diag(μ) − μμᵀ, for which the probabilities μ stand."""
        return self.mean(f)

    def _hessian(self, z: Floats, curvature: Floats, weights: Floats) -> Floats:
        mean, root = curvature, np.sqrt(curvature * weights)
        factor = z - np.einsum("mcr,cr->mr", z, mean)[:, None]
        factor *= root
        cross, outer = np.einsum("mcr,cr->mc", factor, root), (mean * weights) @ mean.T
        np.fill_diagonal(outer, 0)
        return np.block([[gram(factor), cross], [cross.T, np.diag(outer.sum(1)) - outer]])

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        return np.asarray(-np.einsum("mcr,tcr->tmr", self.of(block, models), targets))


class Mixture(_Probabilities):
    """The probabilities as they are, with the log loss of their weighted average."""

    is_average = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._kept_blocks = 0

    def convert(self, predictions: Floats, rows: slice) -> Floats:
        p = predictions
        by_class = np.stack([1 - p, p], 1) if p.ndim == 2 else p.transpose(0, 2, 1)
        return by_class.astype(np.float32, order="C", copy=False)

    def loss(self, block: int, f: Floats, targets: Floats) -> tuple[Floats, Floats]:
        f = f + self.clip
        return -(targets * np.log(f)).sum(1), -targets / f

    def curvature(self, block: int, f: Floats, targets: Floats) -> Floats:
        return targets / (f + self.clip) ** 2


class Values(Features):
    """Standardised values, with half the squared error or, for `mae`, the pseudo-Huber loss."""

    dtype, jitter = np.float64, 1e-11  # float32 would spend its digits on what the models share

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        labels, weights = problem.library.labels, problem.fitting_weights
        self.is_robust = problem.metric.favours_median
        self.centre = float(np.average(labels, weights=weights))
        spread = np.sqrt(np.average((labels - self.centre) ** 2, weights=weights))
        best = self.candidates[problem.upload_losses[self.candidates].argmin()]
        error = problem.upload_losses[best]
        if self.is_robust:  # a typical error, which outliers do not set
            errors = np.abs(problem.predictions[best] - labels)
            typical = np.quantile(errors, 0.5, weights=weights, method="inverted_cdf")
            error = max(1.25 * typical, 0.3 * np.average(errors, weights=weights))
        self.scale = float(max(error, 1e-4 * spread)) or 1.0

    def convert(self, predictions: Floats, rows: slice) -> Floats:
        z = np.subtract(predictions, self.centre, dtype=np.float64)
        z.clip(-WILDEST * self.scale, WILDEST * self.scale, out=z)
        z /= self.scale
        return np.asarray(z[:, None])

    def labels(self, block: int) -> Floats:
        return (super().labels(block) - self.centre) / self.scale

    def loss(self, block: int, f: Floats, targets: Floats) -> tuple[Floats, Floats]:
        errors = f - targets
        if not self.is_robust:
            return errors[:, 0] ** 2 / 2, errors
        length = np.sqrt(_HUBER_CORNER**2 + errors**2)
        return length[:, 0] - _HUBER_CORNER, errors / length

    def curvature(self, block: int, f: Floats, targets: Floats) -> Floats:
        """The pseudo-Huber loss's is taken halfway (in logs) to that of an upper bound."""
        if not self.is_robust:
            return np.ones_like(f)
        return _HUBER_CORNER / (_HUBER_CORNER**2 + (f - targets) ** 2)

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        errors = self.of(block, models)[:, 0] - targets
        (np.abs if self.is_robust else np.square)(errors, out=errors)
        return np.asarray(errors.clip(0, _WILDEST_LOSS, out=errors))


class Quantiles(Features):
    """Errors in units of the best model's loss, with a smoothed pinball loss of their average."""

    is_average = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._levels = np.array(problem.library.quantiles, np.float32)
        own = problem.upload_losses[self.candidates]
        self.scale = float(max(own.min(), 1e-6 * problem.measure.empty_score)) or 1.0
        self._leaders = self.candidates[leading_mean(own) > 0]
        self._typical: dict[int, Floats] = {}

    def convert(self, predictions: Floats, rows: slice) -> Floats:
        labels = self.problem.library.labels[rows]
        errors = np.subtract(predictions.transpose(0, 2, 1), labels, order="C")
        errors.clip(-WILDEST * self.scale, WILDEST * self.scale, out=errors)
        errors /= self.scale
        return np.asarray(errors, np.float32)

    def _tilts(self, f: Floats) -> Floats:
        """A recipe sorts each row, so a value is judged at the level of its rank."""
        if (f[:, 1:] >= f[:, :-1]).all():
            return 0.5 - self._levels[:, None]
        return np.asarray(0.5 - self._levels[f.argsort(1, kind="stable").argsort(1)])

    def typical_losses(self, block: int) -> Floats:
        """[rows]: the leading models' mean loss. One series may be far larger than another."""
        if block not in self._typical:
            losses = self.own_losses(block, self._leaders, self.labels(block))
            self._typical[block] = losses[0].mean(0).clip(1e-3)
        return self._typical[block]

    def density(self, block: int, errors: Floats, bandwidth: float) -> Floats:
        """The expected loss curves by the density of errors at 0. This is a kernel's estimate."""
        width = bandwidth * self.typical_losses(block)
        return np.asarray(width / np.pi / (errors**2 + width**2) / len(self._levels))

    def loss(self, block: int, f: Floats, targets: Floats) -> tuple[Floats, Floats]:
        tilts = self._tilts(f)
        length = np.sqrt(f**2 + (_PINBALL_CORNER * self.typical_losses(block)) ** 2)
        return (tilts * f + length / 2).mean(1), (tilts + f / length / 2) / len(self._levels)

    def curvature(self, block: int, f: Floats, targets: Floats) -> Floats:
        return self.density(block, f, _PINBALL_CORNER)

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        z = self.of(block, models)
        return np.asarray((self._tilts(z) * z + np.abs(z) / 2).mean(1)[None])
