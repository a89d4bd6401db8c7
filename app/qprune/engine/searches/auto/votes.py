"""The sums that fit a blend of hard labels, in time that does not grow with rows × classes.

A model adds to the logit of the one class that it names. So on each row a blend is the softmax of
its intercepts, scaled, plus something at the few *cells* (a row and a class) that are named there.
The sums run in another order than the one-hot form's, so the weights agree only to rounding.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, stored
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import Blend, Teacher
from qprune.engine.searches.auto.losses import LogProbabilities

_BLOCK_CODES = 2**18
_EXPANDED_VALUES = 2**20
"""A blend of up to this many rows × classes is small, whatever the library's size."""


def has_many_classes(problem: Problem) -> bool:
    """Whether it has hard labels, whose codes one blend's probabilities would dwarf."""
    models, rows, classes = problem.predictions.shape
    is_coded = isinstance(problem.predictions, OneHot)
    return is_coded and rows * classes > max(_EXPANDED_VALUES, rows * models)


class Votes(LogProbabilities):
    """The same features and loss, summed over the cells."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._codes, labels = stored(problem.predictions), problem.library.labels
        self._kept_blocks = 0
        step, self._lead = max(16, _BLOCK_CODES // len(self._codes)), -float(np.log(self.clip))
        self.fit_blocks = [slice(start, start + step) for start in range(0, len(labels), step)]
        self._votes = [
            _Block(self._codes[:, rows], labels[rows], self.intercepts, self._lead)
            for rows in self.fit_blocks
        ]

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        named = self._codes[models, self.blocks[block]]
        return self._lead * (1 - np.take_along_axis(targets, named[None], 1))

    def slopes(self, block: int, blend: Blend, weights: Floats, teacher: Teacher | None) -> Floats:
        votes = self._votes[block]
        target = votes.softmax(teacher.blend)[0] if teacher else votes.truth()
        fits = enumerate(weights.astype(float))
        return np.array([votes.slopes(blend.of_fit(fit), target, own) for fit, own in fits])

    def hessians(
        self, block: int, at: Blend, models: Ints, weights: Floats, teacher: Teacher | None
    ) -> Floats:
        votes = self._votes[block]
        mean = votes.softmax(at)[0]
        return np.array([votes.hessian(mean, models, own) for own in weights.astype(float)])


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


class _Block:
    """Some rows. A model adds `lead` to the logit of the class that it names."""

    def __init__(self, codes: Ints, labels: Ints, classes: int, lead: float) -> None:
        self._codes, self._labels, self._classes, self._lead = codes, labels, classes, lead

    @cached_property
    def _cells(self) -> _Cells:
        named = np.vstack([self._codes, self._labels])
        keys = named + self._classes * np.arange(named.shape[1])
        keys, cells = np.unique(keys, return_inverse=True)
        cells = cells.reshape(named.shape).astype(np.int32)
        rows, classes = np.array(np.divmod(keys, self._classes), np.int32)
        return _Cells(rows, classes, cells[:-1], cells[-1])

    def slopes(self, blend: Blend, target: _Probabilities, weights: Floats) -> Floats:
        cells, (mean, logits, log_totals) = self._cells, self.softmax(blend)
        at_cells, cell_weights = self._at_cells(target), weights[cells.rows]
        mass = self._by_class(target, weights)
        loss = (
            weights @ log_totals - mass @ blend.intercepts[0] - (cell_weights * at_cells) @ logits
        )
        residuals = cell_weights * (self._at_cells(mean) - at_cells)
        slopes = self._lead * residuals[cells.of_models[blend.models]].sum(1)
        return np.concatenate([[loss], slopes, self._by_class(mean, weights) - mass])

    def hessian(self, mean: _Probabilities, models: Ints, weights: Floats) -> Floats:
        from scipy.sparse import csr_array  # slow to import, and only hard labels need it

        cells, n, named = self._cells, len(models), self._cells.of_models[models]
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
        hessian[n:, n:] = np.diag(self._by_class(mean, weights)) - outer
        return hessian

    def softmax(self, blend: Blend) -> tuple[_Probabilities, Floats, Floats]:
        """Also what the models add to each cell's logit, and each row's log Σ exp."""
        cells, rows = self._cells, len(self._labels)
        named, highest = cells.of_models[blend.models], blend.intercepts.max()
        added = (self._lead * blend.weights).repeat(rows)
        logits = np.bincount(named.ravel(), added, len(cells.rows)).astype(float)
        base, top = np.exp(blend.intercepts[0] - highest), logits[named].max(0)
        scale = np.exp(-top)
        extra = base[cells.classes] * (np.exp(logits - top[cells.rows]) - scale[cells.rows])
        totals = scale * base.sum() + np.bincount(cells.rows, extra, rows)
        mean = _Probabilities(scale / totals, base, extra / totals[cells.rows])
        return mean, logits, np.log(totals) + top + highest

    def truth(self) -> _Probabilities:
        extra = np.zeros(len(self._cells.rows))
        extra[self._cells.of_labels] = 1
        return _Probabilities(np.zeros(len(self._labels)), np.zeros(self._classes), extra)

    def _at_cells(self, p: _Probabilities) -> Floats:
        return np.asarray(p.scale[self._cells.rows] * p.base[self._cells.classes] + p.extra)

    def _by_class(self, p: _Probabilities, weights: Floats) -> Floats:
        """Each class's weighted sum over the rows."""
        cells = self._cells
        extra = np.bincount(cells.classes, weights[cells.rows] * p.extra, self._classes)
        return np.asarray((weights @ p.scale) * p.base + extra)
