"""The sums that fit a blend of hard labels, in time that does not grow with rows × classes.

A model adds to the logit of the one class that it names. So on each row a blend is the softmax of
its intercepts, scaled, plus something at the few *cells* (a row and a class) that are named there.
The sums run in another order than the one-hot form's, so the weights agree only to rounding.
"""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Floats, Ints, OneHot, stored
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto.features import Blend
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
        self._codes, rows = stored(problem.predictions), problem.library.rows
        self._kept_blocks = 0
        step, self._lead = max(16, _BLOCK_CODES // len(self._codes)), -float(np.log(self.clip))
        self.fit_blocks = [slice(start, start + step) for start in range(0, rows, step)]
        self._made: dict[int, _Block] = {}

    def _votes(self, block: int) -> "_Block":
        if block not in self._made:
            rows = self.fit_blocks[block]
            named = np.vstack([self._codes[:, rows], self.problem.library.labels[rows]])
            self._made[block] = _Block(named, self.intercepts, self._lead)
        return self._made[block]

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        named = self._codes[models, self.blocks[block]]
        return self._lead * (1 - np.take_along_axis(targets, named[None], 1))

    def slopes(self, block: int, blend: Blend, weights: Floats) -> Floats:
        votes = self._votes(block)
        target = votes.softmax(self.teacher.blend)[0] if self.teacher else votes.truth()
        fits = enumerate(weights.astype(float))
        return np.array([votes.slopes(blend.of_fit(fit), target, own) for fit, own in fits])

    def hessians(self, block: int, at: Blend, models: Ints, weights: Floats) -> Floats:
        votes = self._votes(block)
        mean = votes.softmax(at)[0]
        return np.array([votes.hessian(mean, models, own) for own in weights.astype(float)])


class _Probabilities(NamedTuple):
    """Class c on row r has `scale[r]` × `base[c]`, and at a cell its `extra` as well."""

    scale: Floats
    base: Floats
    extra: Floats


class _Block:
    """Rows × classes. A model adds `lead` to the logit of the class that it names."""

    def __init__(self, named: Ints, classes: int, lead: float) -> None:
        self._height, self._width, self._lead = named.shape[1], classes, lead
        keys, cells = np.unique(named + classes * np.arange(self._height), return_inverse=True)
        self._rows, self._classes = np.array(np.divmod(keys, classes), np.int32)
        """Of each cell."""
        self._named = cells.reshape(named.shape).astype(np.int32)
        """[models + 1, rows]: the cell that each model names, and last the label's."""

    def slopes(self, blend: Blend, target: _Probabilities, weights: Floats) -> Floats:
        mean, logits, log_totals = self.softmax(blend)
        at_cells, cell_weights = self._at_cells(target), weights[self._rows]
        mass = self._by_class(target, weights)
        loss = weights @ log_totals - mass @ blend.intercepts[0]
        loss -= (cell_weights * at_cells) @ logits
        residuals = cell_weights * (self._at_cells(mean) - at_cells)
        slopes = self._lead * residuals[self._named[blend.models]].sum(1)
        return np.concatenate([[loss], slopes, self._by_class(mean, weights) - mass])

    def hessian(self, mean: _Probabilities, models: Ints, weights: Floats) -> Floats:
        from scipy.sparse import csr_array  # slow to import, and only hard labels need it

        n, named = len(models), self._named[models]
        extra = csr_array((mean.extra, (self._rows, self._classes)), (self._height, self._width))
        p = self._at_cells(mean)[named]
        weighted = p * weights
        agreeing = [(weighted * (named == own)).sum(1) for own in named]
        own_class = [
            np.bincount(self._classes[own], mass, self._width)
            for own, mass in zip(named, weighted, strict=True)
        ]
        expected = np.outer(weighted @ mean.scale, mean.base) + weighted @ extra
        scaled = weights * mean.scale
        half = np.outer(mean.base, scaled @ extra + (scaled @ mean.scale / 2) * mean.base)
        outer = half + half.T + (extra.T @ (extra * weights[:, None])).toarray()

        hessian = np.empty((n + self._width,) * 2)
        hessian[:n, :n] = self._lead**2 * (np.reshape(agreeing, (n, n)) - weighted @ p.T)
        hessian[:n, n:] = self._lead * (np.reshape(own_class, expected.shape) - expected)
        hessian[n:, :n] = hessian[:n, n:].T
        hessian[n:, n:] = np.diag(self._by_class(mean, weights)) - outer
        return hessian

    def softmax(self, blend: Blend) -> tuple[_Probabilities, Floats, Floats]:
        """Also what the models add to each cell's logit, and each row's log Σ exp."""
        named, highest = self._named[blend.models], blend.intercepts.max()
        added = (self._lead * blend.weights).repeat(self._height)
        logits = np.bincount(named.ravel(), added, len(self._rows)).astype(float)
        base, top = np.exp(blend.intercepts[0] - highest), logits[named].max(0)
        scale = np.exp(-top)
        extra = base[self._classes] * (np.exp(logits - top[self._rows]) - scale[self._rows])
        totals = scale * base.sum() + np.bincount(self._rows, extra, self._height)
        mean = _Probabilities(scale / totals, base, extra / totals[self._rows])
        return mean, logits, np.log(totals) + top + highest

    def truth(self) -> _Probabilities:
        extra = np.zeros(len(self._rows))
        extra[self._named[-1]] = 1
        return _Probabilities(np.zeros(self._height), np.zeros(self._width), extra)

    def _at_cells(self, p: _Probabilities) -> Floats:
        return np.asarray(p.scale[self._rows] * p.base[self._classes] + p.extra)

    def _by_class(self, p: _Probabilities, weights: Floats) -> Floats:
        """Each class's weighted sum over the rows."""
        extra = np.bincount(self._classes, weights[self._rows] * p.extra, self._width)
        return np.asarray((weights @ p.scale) * p.base + extra)
