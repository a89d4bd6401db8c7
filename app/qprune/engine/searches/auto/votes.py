"""The sums that fit a blend of hard labels, in time that does not grow with rows × classes.

A model adds to the logit of the one class that it names. So on each row a blend is the softmax of
its intercepts, scaled, plus something at the few *cells* (a row and a class) that are named there.
The sums run in another order than the one-hot form's, so the weights agree only to rounding.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot

_BLOCK_CODES = 2**18


class Terms(NamedTuple):
    """A blend's models, their weights, and each class's intercept."""

    models: Ints
    weights: Floats
    intercepts: Floats


class _Cells(NamedTuple):
    rows: Ints
    classes: Ints
    of_models: Ints
    """[models, rows]: the cell that each model names."""
    of_labels: Ints


class _Probabilities(NamedTuple):
    """Class c on row r has `scale[r]` × `base[c]`, and at a cell its `extra` as well."""

    scale: Floats
    base: Floats
    extra: Floats


class Votes:
    """A block of rows. A model gives its class 1 and the others `clip`, as in `Features`."""

    def __init__(self, predictions: OneHot, labels: Ints, weights: Floats, clip: float) -> None:
        self._predictions, self._labels, self._weights = predictions, labels, weights.astype(float)
        self._classes, self._lead = predictions.classes, -float(np.log(clip))

    @cached_property
    def _cells(self) -> _Cells:
        named = np.vstack([self._predictions.codes, self._labels])
        keys = named + self._classes * np.arange(named.shape[1])
        keys, cells = np.unique(keys, return_inverse=True)
        cells = cells.reshape(named.shape).astype(np.int32)
        rows, classes = np.array(np.divmod(keys, self._classes), np.int32)
        return _Cells(rows, classes, cells[:-1], cells[-1])

    def loss_and_slopes(self, blend: Terms, teacher: Terms | None) -> Floats:
        """The loss against the teacher's predictions, or else the labels, and its derivatives.

        They are by the blend's weights and then by its intercepts.
        """
        cells, weights = self._cells, self._weights
        mean, logits, log_totals = self._softmax(blend)
        target = self._softmax(teacher)[0] if teacher else self._truth()
        at_cells, cell_weights = self._at_cells(target), weights[cells.rows]
        mass = self._by_class(target)
        loss = weights @ log_totals - mass @ blend.intercepts - (cell_weights * at_cells) @ logits
        residuals = cell_weights * (self._at_cells(mean) - at_cells)
        slopes = self._lead * residuals[cells.of_models[blend.models]].sum(1)
        return np.concatenate([[loss], slopes, self._by_class(mean) - mass])

    def hessian(self, blend: Terms, models: Ints) -> Floats:
        """The loss's at the blend, by the weights of `models` and then by the intercepts."""
        from scipy.sparse import csr_array  # slow to import, and only hard labels need it

        cells, weights, n = self._cells, self._weights, len(models)
        mean, named = self._softmax(blend)[0], cells.of_models[models]
        extra = csr_array((mean.extra, (cells.rows, cells.classes)), (len(weights), self._classes))
        p = self._at_cells(mean)[named]
        weighted = p * weights
        agreeing = [(weighted * (named == own)).sum(1) for own in named]
        own_class = [
            np.bincount(cells.classes[own], mass, self._classes)
            for own, mass in zip(named, weighted, strict=True)
        ]
        expected = np.outer(weighted @ mean.scale, mean.base) + weighted @ extra
        scaled = weights * mean.scale
        half = np.outer(mean.base, scaled @ extra + (scaled @ mean.scale / 2) * mean.base)
        outer = half + half.T + (extra.T @ (extra * weights[:, None])).toarray()

        hessian = np.empty((n + self._classes,) * 2)
        hessian[:n, :n] = self._lead**2 * (np.reshape(agreeing, (n, n)) - weighted @ p.T)
        hessian[:n, n:] = self._lead * (np.reshape(own_class, expected.shape) - expected)
        hessian[n:, :n] = hessian[:n, n:].T
        hessian[n:, n:] = np.diag(self._by_class(mean)) - outer
        return hessian

    def hessian_with_blend(self, blend: Terms, models: Ints) -> Floats:
        """The same, with the blend itself as one more model after `models`."""
        needed = (blend.weights > 0) | np.isin(blend.models, models)
        n, k = int(needed.sum()), self._classes
        hessian = self.hessian(blend, blend.models[needed])
        terms = np.concatenate([blend.weights[needed], blend.intercepts])
        column = hessian @ terms
        larger = np.block([[hessian, column[:, None]], [column, column @ terms]])
        positions = np.searchsorted(blend.models[needed], models)
        order = np.concatenate([positions, [n + k], n + np.arange(k)])
        return np.asarray(larger[np.ix_(order, order)])

    def _softmax(self, blend: Terms) -> tuple[_Probabilities, Floats, Floats]:
        """Also what the models add to each cell's logit, and each row's log Σ exp."""
        cells, rows = self._cells, len(self._weights)
        named, highest = cells.of_models[blend.models], blend.intercepts.max()
        added = (self._lead * blend.weights).repeat(rows)
        logits = np.bincount(named.ravel(), added, len(cells.rows)).astype(float)
        base, top = np.exp(blend.intercepts - highest), logits[named].max(0)
        scale = np.exp(-top)
        extra = base[cells.classes] * (np.exp(logits - top[cells.rows]) - scale[cells.rows])
        totals = scale * base.sum() + np.bincount(cells.rows, extra, rows)
        mean = _Probabilities(scale / totals, base, extra / totals[cells.rows])
        return mean, logits, np.log(totals) + top + highest

    def _truth(self) -> _Probabilities:
        extra = np.zeros(len(self._cells.rows))
        extra[self._cells.of_labels] = 1
        return _Probabilities(np.zeros(len(self._weights)), np.zeros(self._classes), extra)

    def _at_cells(self, p: _Probabilities) -> Floats:
        return np.asarray(p.scale[self._cells.rows] * p.base[self._cells.classes] + p.extra)

    def _by_class(self, p: _Probabilities) -> Floats:
        """Each class's weighted sum over the rows."""
        cells, weights = self._cells, self._weights
        extra = np.bincount(cells.classes, weights[cells.rows] * p.extra, self._classes)
        return np.asarray((weights @ p.scale) * p.base + extra)


def vote_blocks(predictions: OneHot, labels: Ints, weights: Floats, clip: float) -> list[Votes]:
    """All the rows, in blocks of a few milliseconds of work."""
    step = max(16, _BLOCK_CODES // len(predictions))
    blocks = (slice(start, start + step) for start in range(0, len(labels), step))
    return [
        Votes(
            OneHot(predictions.codes[:, rows], predictions.classes),
            labels[rows],
            weights[rows],
            clip,
        )
        for rows in blocks
    ]
