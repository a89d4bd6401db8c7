"""The models' predictions on the scale where they add up, a block of rows at a time."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot
from qprune.engine.scoring.jit import kernel, read_only, summing_kernel
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.votes import Votes, vote_blocks

CLIP = 1e-3
_BLOCK_VALUES = 2**22
"""Values in a block: a few milliseconds of work, so that a cancel is seen soon."""
_KEPT_VALUES = 2**26
"""A larger library is converted anew in each pass, so that no second copy of it is held."""
_KEPT_FIT_VALUES = 2**20
"""A blend of up to this many rows × classes is small, whatever the library's size."""
_CACHED_VALUES = 2**17
"""As float32 they stay in a core's own cache, so that threads do not compete for the memory."""
_WILDEST = 1e15
"""A block's squares must add up within float32."""
_WILDEST_LOSS = 1e9


class Block(NamedTuple):
    """`values[rows[i]]` is the i-th model asked for, as float32 [outputs × rows of the block]."""

    values: Floats
    rows: Ints


def cached_groups(models: int, values_each: int) -> list[slice]:
    """Runs of models whose values are few enough to be made and used while in the cache."""
    step = max(8, _CACHED_VALUES // values_each)
    return [slice(start, start + step) for start in range(0, models, step)]


class Features:
    """Clipped log-probabilities (log-odds for two classes), or standardised values.

    A regression model is held as its error, and the standardised label as the `anchor` that all
    of them share. Otherwise float32 would spend its digits on what they have in common.
    """

    def __init__(self, problem: Problem) -> None:
        library = problem.library
        self._predictions, self._labels = problem.predictions, np.array(library.labels)
        self.task, self._classes = problem.task, len(library.classes)
        self._favours_median = problem.measure.metric.favours_median
        self.outputs = self.task.outputs(self._classes)
        weights = library.relative_weights
        self.rows = int(np.count_nonzero(weights))
        self.weights = weights.astype(np.float32)

        step = max(16, _BLOCK_VALUES // (len(library.models) * self.outputs))
        self.blocks = [slice(i, min(i + step, library.rows)) for i in range(0, library.rows, step)]
        coded = library.predictions if isinstance(library.predictions, OneHot) else None
        self._keep = self._predictions.size <= (_BLOCK_VALUES if coded else _KEPT_VALUES)
        most = max(_KEPT_FIT_VALUES, library.rows * len(library.models))
        self.keeps_fits = not coded or library.rows * self.outputs <= most
        """Whether a blend remembers its blocks. It does not where they would dwarf the codes."""
        self.votes: list[Votes] = []
        """If there are any, blends are fitted on these blocks instead."""
        self._kept: dict[int, Floats] = {}

        self.clip, self.centre, self.scale = 0.0, 0.0, 1.0
        self.anchor: Floats | None = None
        candidates = problem.limits.candidates
        losses = problem.upload_losses[list(candidates)]
        if self.task.link == "identity":
            self.centre = float(weights @ self._labels) / self.rows
            centred = self._labels - self.centre
            spread = float(np.sqrt(weights @ centred**2 / self.rows))
            error = float(losses.min())
            if self._favours_median:  # a typical error, which outliers do not set
                errors = np.abs(self._predictions[candidates[losses.argmin()]] - self._labels)
                typical = np.quantile(errors, 0.5, weights=weights, method="inverted_cdf")
                error = float(max(1.25 * typical, 0.3 * weights @ errors / self.rows))
            self.scale = max(error, 1e-4 * spread) or 1.0
            self.anchor = (centred / self.scale).astype(np.float32)
            return
        others = len(library.classes) - 1
        if library.values == "labels":  # so that the best model alone is calibrated
            error = min(max(float(losses.min()), 1 / self.rows), 0.2)
            self.clip = error / others
        else:  # below any rate that matters
            support = np.bincount(self._labels, weights)
            rarest = max(float(support[support > 0].min()), 1) / self.rows
            self.clip = min(CLIP / others, rarest / 50)
        if coded and not self.keeps_fits:
            self.votes = vote_blocks(coded, self._labels, self.weights, self.clip)

    def of(self, block: int, models: Ints) -> Block:
        if not self._keep:
            return Block(self._convert(block, models), np.arange(len(models)))
        if block not in self._kept:
            self._kept[block] = self._convert(block, np.arange(len(self._predictions)))
        return Block(self._kept[block], models)

    def labels(self, block: int) -> Floats:
        """What a perfect blend would give, as float32 [outputs, rows]."""
        labels = self._labels[self.blocks[block]]
        if self.anchor is not None:
            return np.zeros((1, len(labels)), np.float32)
        if self.task.sums_to_one:
            return np.asarray(np.arange(self._classes)[:, None] == labels, np.float32)
        return labels[None].astype(np.float32)

    def blend(self, block: int, models: Ints, weights: Floats, intercepts: Floats) -> Floats:
        """Σ wₘ zₘ + b as float32 [outputs, rows]; for regression, less the label."""
        total = _weighted_sum(*self.of(block, models), weights).reshape(self.outputs, -1)
        total += intercepts.astype(np.float32)[:, None]
        if self.anchor is not None:
            total += np.float32(weights.sum() - 1) * self.anchor[self.blocks[block]]
        return total

    def products(self, block: int, models: Ints, by_row: Floats) -> Floats:
        """zₘ · `by_row` for each model."""
        products, flat = np.empty(len(models)), by_row.ravel()
        if self.task.link == "logit" and not self._keep:
            start = self.blocks[block].start
            return _log_odds_products(self._predictions, models, start, self.clip, flat)
        groups = [slice(None)] if self._keep else cached_groups(len(models), by_row.size)
        for group in groups:
            products[group] = _products(*self.of(block, models[group]), flat)
        if self.anchor is not None:
            products += self.anchor[self.blocks[block]].astype(np.float64) @ by_row[0]
        return products

    def row_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        """Each model's own loss on each row, as float32 [models, rows]."""
        if self.task.link == "logit":
            start = self.blocks[block].start
            return _binary_log_losses(self._predictions, models, start, self.clip, targets[0])
        values, rows = self.of(block, models)
        z = values[rows]
        if self.task.link == "softmax":
            return np.asarray(-np.einsum("mcr,cr->mr", z.reshape(len(z), *targets.shape), targets))
        (np.abs if self._favours_median else np.square)(z, out=z)
        return z.clip(0, _WILDEST_LOSS, out=z)

    def _convert(self, block: int, models: Ints) -> Floats:
        rows = self.blocks[block]
        out = np.empty((len(models), self.outputs * (rows.stop - rows.start)), np.float32)
        if self.anchor is not None:
            _errors(self._predictions, models, rows.start, self._labels[rows], self.scale, out)
            return out
        if isinstance(self._predictions, OneHot):
            _logs_of_codes(self._predictions.codes[models, rows], self.clip, out)
            return out
        convert = {"logit": _log_odds, "softmax": _logs_by_class}[self.task.link]
        convert(self._predictions, models, rows.start, self.clip, out)
        return out


def _logs_of_codes(codes: Ints, clip: float, out: Floats) -> None:
    """What `_logs_by_class` makes of the one-hot form, which has only two values."""
    logs = np.empty((1, 2), np.float32)
    _logs_by_class(read_only(np.array([[[0.0, 1.0]]])), np.arange(1), 0, clip, logs)
    out.fill(logs[0, 0])
    by_class = out.reshape(len(codes), out.shape[1] // codes.shape[1], codes.shape[1])
    np.put_along_axis(by_class, codes[:, None], logs[0, 1], 1)


@summing_kernel
def _log(x: np.float32) -> np.float32:
    """To float32's precision, for a positive normal x. Unlike the C library's, it vectorises.

    With x = m · 2ᵉ and m near 1, log x = e log 2 + 2 artanh((m − 1) / (m + 1)).
    """
    f = np.float32
    bits = np.int32(f(x).view(np.int32) - 0x3F3504F3)  # the bits of √½
    m = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(np.float32)
    s = (m - f(1)) / (m + f(1))
    t = s * s
    series = f(2) + t * (f(2 / 3) + t * (f(2 / 5) + t * f(2 / 7)))
    return f(f(np.int32(bits >> 23)) * f(0.6931471805599453) + s * series)


@kernel
def _errors(p: Floats, models: Ints, start: int, labels: Floats, scale: float, out: Floats) -> None:
    factor = 1 / scale
    for j, model in enumerate(models):
        row = p[model, start:]
        for i in range(out.shape[1]):
            out[j, i] = min(max((row[i] - labels[i]) * factor, -_WILDEST), _WILDEST)


@kernel
def _log_odds(p: Floats, models: Ints, start: int, clip: float, out: Floats) -> None:
    least, one = np.float32(clip), np.float32(1)
    for j, model in enumerate(models):
        row = p[model, start:]
        for i in range(out.shape[1]):
            odds = max(np.float32(row[i]), least) / max(np.float32(one - row[i]), least)
            out[j, i] = _log(odds)


@summing_kernel
def _log_odds_products(p: Floats, models: Ints, start: int, clip: float, by_row: Floats) -> Floats:
    """`_products` of `_log_odds` in one call, so that threads seldom need the interpreter."""
    least, one, products = np.float32(clip), np.float32(1), np.empty(len(models))
    for j, model in enumerate(models):
        row, total = p[model, start:], np.float32(0)
        for i in range(len(by_row)):
            odds = max(np.float32(row[i]), least) / max(np.float32(one - row[i]), least)
            total += _log(odds) * by_row[i]
        products[j] = total
    return products


@kernel
def _binary_log_losses(p: Floats, models: Ints, start: int, clip: float, targets: Floats) -> Floats:
    least, one = np.float32(clip), np.float32(1)
    out = np.empty((len(models), len(targets)), np.float32)
    certain = True
    for target in targets:
        certain &= (target == 0) | (target == 1)
    for j, model in enumerate(models):
        row = p[model, start:]
        for i in range(len(targets)):
            yes, no = max(np.float32(row[i]), least), max(np.float32(one - row[i]), least)
            if certain:
                out[j, i] = -_log(yes if targets[i] else no)
            else:
                out[j, i] = -targets[i] * _log(yes) - (one - targets[i]) * _log(no)
    return out


@kernel
def _logs_by_class(p: Floats, models: Ints, start: int, clip: float, out: Floats) -> None:
    least, rows = np.float32(clip), out.shape[1] // p.shape[2]
    for j, model in enumerate(models):
        for c in range(p.shape[2]):
            source, target = p[model, start:], out[j, c * rows :]
            for i in range(rows):
                target[i] = source[i, c]
        logs = out[j]
        for i in range(len(logs)):
            logs[i] = _log(max(logs[i], least))


@summing_kernel
def _weighted_sum(values: Floats, rows: Ints, weights: Floats) -> Floats:
    total = np.zeros(values.shape[1], np.float32)
    for j, row in enumerate(rows):
        weight = np.float32(weights[j])
        for i in range(len(total)):
            total[i] += weight * values[row, i]
    return total


@summing_kernel
def _products(values: Floats, rows: Ints, by_row: Floats) -> Floats:
    products = np.empty(len(rows))
    for j, row in enumerate(rows):
        total = np.float32(0)
        for i in range(len(by_row)):
            total += values[row, i] * by_row[i]
        products[j] = total
    return products
