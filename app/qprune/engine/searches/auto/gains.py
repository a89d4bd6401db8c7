"""What a subset gains towards the reference, as a problem that has no rows in it."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints
from qprune.engine.searches.auto.nonnegative import nonnegative

_COPY_THRESHOLD = 2.2
"""A copy of a member has a Schur complement of twice its `floor`. Up to this, a model is one."""
_JITTER = 1e-5


class Gains(NamedTuple):
    """A subset S gains max(cᵀv − vᵀAv / 2) − `offset` over v ≥ 0 on S, in shares of the loss.

    Models are numbered by their position on the shortlist.
    """

    a: Floats
    c: Floats
    floor: Floats
    """The part of A's diagonal that does not come from the data."""
    offset: float = 0.0

    def weights(self, subset: Ints) -> Floats:
        """The v that brings a subset nearest to the reference."""
        a = self.a[subset[:, None], subset]
        return nonnegative(a, self.c[subset], np.ones(len(subset), bool))

    def of(self, subsets: Ints) -> tuple[Floats, Floats]:
        """For subsets [count, size]: what each gains, and what each model would add to each.

        A model adds gradient² / (2 · its Schur complement), or 0 if it is of no use.
        """
        a, c = self.a, self.c
        rows, own = a[subsets], c[subsets]
        whitening = np.linalg.inv(np.linalg.cholesky(a[subsets[:, :, None], subsets[:, None]]))
        weights = ((whitening @ own[..., None]).transpose(0, 2, 1) @ whitening)[:, 0]
        for i in np.flatnonzero((weights < 0).any(1)):
            weights[i] = self.weights(subsets[i])
        gradients = c - (weights[:, None] @ rows)[:, 0]
        whitened = whitening @ rows
        schur = a.diagonal() - np.einsum("skm,skm->sm", whitened, whitened)
        is_useful = (gradients > 0) & (schur > _COPY_THRESHOLD * self.floor)
        added = gradients**2 * is_useful / (2 * np.maximum(schur, self.floor))
        if not subsets.shape[1]:
            return np.zeros(len(subsets)), added - self.offset * is_useful
        return (own * weights).sum(1) / 2 - self.offset, added


def convex_gains(gram: Floats, ridge: float, centre: Floats, useful: Bools) -> Gains:
    """For weights w that sum to 1, at a distance of wᵀ gram w / 2 + ridge ‖w − centre‖².

    A model that is not `useful` gets no weight.
    """
    floor = _JITTER * gram.diagonal() + 2 * ridge
    gram = gram + np.diag(floor)
    distances = gram.diagonal()
    stiff = 1e3 * min(float(np.median(distances)), 1e3 * distances.min())  # holds Σw at 1
    # Gains count from a model that is far worse than the nearest, so that most start positive.
    nothing = 1 + 4 * distances.min()
    offset = stiff**2 / (stiff + nothing) / 2
    return Gains(gram + stiff, (stiff + 2 * ridge * centre) * useful, floor, float(offset))
