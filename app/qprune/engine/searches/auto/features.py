"""The models' predictions on a scale where they add up, and the sums that fit a blend of them.

Several fits can share a pass over the rows. Each is then a row of `weights` [fits, rows].
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.scoring.problem import Problem

_BLOCK_VALUES = 2**22
"""Of all the models in a block of rows: some milliseconds of work, so that a cancel is seen."""
_BLOCK_CELLS = 2**14
"""Of one model in a block, and then of a group of models: few enough to stay in a core's cache."""
_GROUP_VALUES = 2**17
_KEPT_BYTES = 2**28
_KEPT_BYTES_A_VALUE = 3
"""Or this for each value of a candidate. Blocks beyond both are converted anew in each pass."""

Targets: TypeAlias = Callable[[int], Floats]
"""What to fit to, on each block."""


class Blend(NamedTuple):
    """Σ wₘ zₘ + b for each of some fits."""

    models: Ints
    weights: Floats
    """[fits, models]"""
    intercepts: Floats
    """[fits, intercepts]"""

    def of_fit(self, fit: int) -> "Blend":
        return Blend(self.models, self.weights[[fit]], self.intercepts[[fit]])


class Teacher(NamedTuple):
    """A blend whose predictions are the targets, in place of the labels."""

    blend: Blend
    targets: Targets


class Features(ABC):
    """A model's or a blend's values on a block are [outputs, rows]. A subclass adds the loss."""

    dtype: type[np.floating] = np.float32
    jitter = 1e-5
    """Adding this share of its diagonal keeps a Hessian positive definite despite rounding."""
    is_average = False
    """Whether a blend's weights sum to 1. It then has no intercepts."""
    is_robust = False
    """Whether the loss of values grows only in proportion to a large error."""
    teacher: Teacher | None = None
    clip = 0.0
    """The least probability."""

    def __init__(self, problem: Problem) -> None:
        self.problem, (models, rows) = problem, problem.predictions.shape[:2]
        self.candidates, outputs = np.array(problem.limits.candidates), problem.summary.outputs
        self.intercepts = 0 if self.is_average else outputs
        step = min(_BLOCK_VALUES // (models * outputs), max(_BLOCK_CELLS // outputs, outputs))
        step = max(16, step)
        self.blocks = [slice(start, start + step) for start in range(0, rows, step)]
        self.fit_blocks = self.blocks
        """The blocks that `slopes` and `hessians` take."""
        self._group = max(8, _GROUP_VALUES // (min(step, rows) * outputs))
        values = len(self.candidates) * rows * outputs
        block_bytes = models * outputs * step * self.dtype().itemsize
        self._kept_blocks = max(_KEPT_BYTES, _KEPT_BYTES_A_VALUE * values) // block_bytes
        self._kept: dict[int, Floats] = {}

    @abstractmethod
    def convert(self, predictions: Floats, rows: slice) -> Floats:
        """Some models' predictions on these rows, as [models, outputs, rows]."""

    @abstractmethod
    def loss(self, block: int, f: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """For blends [fits, outputs, rows]: the loss on each row, and its derivative by `f`."""

    @abstractmethod
    def curvature(self, block: int, f: Floats, targets: Floats) -> Floats:
        """The loss's second derivative by one blend."""

    def labels(self, block: int) -> Floats:
        """The targets that the labels give."""
        return np.asarray(self.problem.library.labels[None, self.blocks[block]], self.dtype)

    def mean(self, f: Floats) -> Floats:
        """A blend on the targets' scale."""
        return f

    def own_losses(self, block: int, models: Ints, targets: Floats) -> Floats:
        """[targets, models, rows]: each model's loss on its own, against each set of targets."""
        return np.array([self.loss(block, self.of(block, models), own)[0] for own in targets])

    def for_projection(self, teacher: Teacher | None = None) -> Self:
        """The same features with the loss by which a subset is fitted to the reference."""
        projecting = copy(self)
        projecting.teacher, projecting.is_robust = teacher, False
        return projecting

    def of(self, block: int, models: Ints) -> Floats:
        """[models, outputs, rows], which must not be written to."""
        is_run = len(models) and (models[1:] - models[:-1] == 1).all()
        at = slice(models[0], models[-1] + 1) if is_run else models  # a slice makes no copy
        predictions, rows = self.problem.predictions, self.blocks[block]
        if block >= self._kept_blocks:
            return self.convert(predictions[at, rows], rows)
        if block not in self._kept:
            self._kept[block] = self.convert(predictions[:, rows], rows)
        return self._kept[block][at]

    def groups(self, models: Ints) -> list[Ints]:
        return [models[start : start + self._group] for start in range(0, len(models), self._group)]

    def blend(self, block: int, blend: Blend) -> Floats:
        """[fits, outputs, rows]"""
        used = np.asarray(blend.weights.any(0))
        used[0] |= not used.any()
        z = self.of(block, blend.models[used])
        f = blend.weights[:, used].astype(self.dtype) @ z.reshape(len(z), -1)
        f = f.reshape(len(f), *z.shape[1:])
        if self.intercepts:
            f += blend.intercepts.astype(self.dtype)[..., None]
        return np.asarray(f)

    def slopes(self, block: int, blend: Blend, weights: Floats) -> Floats:
        """For each fit: the loss, and its derivatives by the weights and by the intercepts."""
        targets = self.teacher.targets(block) if self.teacher else self.labels(block)
        losses, slopes = self.loss(block, self.blend(block, blend), targets)
        slopes *= weights[:, None]
        flat = slopes.reshape(len(slopes), -1)
        by_weight = [
            products(flat, self.of(block, group).reshape(len(group), -1)).T
            for group in self.groups(blend.models)
        ]
        loss = (losses * weights).sum(1, dtype=np.float64)
        return np.vstack([loss, *by_weight, slopes[:, : self.intercepts].sum(2).T]).T

    def hessians(self, block: int, at: Blend, models: Ints, weights: Floats) -> Floats:
        """The loss's at one blend, by the weights of `models` and then by the intercepts.

        There is one for each row of `weights`, and no two of those may weigh the same row.
        """
        targets = self.teacher.targets(block) if self.teacher else self.labels(block)
        curvature = self.curvature(block, self.blend(block, at)[0], targets)
        z = self.of(block, models)
        if len(weights) == 1:
            return self._hessian(z, curvature, weights[0])[None]
        parts = zip(weights, map(np.flatnonzero, weights > 0), strict=True)
        return np.array(
            [self._hessian(z.take(r, 2, mode="clip"), curvature[:, r], own[r]) for own, r in parts]
        )

    def _hessian(self, z: Floats, curvature: Floats, weights: Floats) -> Floats:
        root = np.sqrt(curvature * weights)
        factor = np.empty((len(z) + self.intercepts, *root.shape), self.dtype)
        np.multiply(z, root, out=factor[: len(z)])
        factor[len(z) :] = root
        return gram(factor)


def products(few: Floats, many: Floats) -> Floats:
    """`few @ many.T`, which BLAS does twice as fast one row of `few` at a time."""
    return np.asarray(many @ few[..., None])[..., 0]


def gram(factor: Floats) -> Floats:
    """The inner products of the arrays along the first axis."""
    flat = factor.reshape(len(factor), factor[0].size)
    return np.asarray(flat @ flat.T)
