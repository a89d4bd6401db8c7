"""What a subset gains towards the reference, as a quadratic program with no rows in it."""

from typing import NamedTuple

import numpy as np

from qprune.engine.arrays import Bools, Floats, Ints

_COPY_THRESHOLD = 2.2
"""A copy of a member has a Schur complement of twice its `floor`. Up to this, a model is one."""
_JITTER = 1e-5
_RETRIES = 8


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


def nonnegative(a: Floats, c: Floats, free: Bools) -> Floats:
    """The v ≥ 0 with the least vᵀAv / 2 − cᵀv, from a guess at its positive entries.

    It uses block principal pivoting (Júdice and Pires 1994), so A must be positive definite.
    Unlike scipy's `nnls`, it starts warm and takes no time to import.
    """
    fewest, retries = len(c) + 1, 0
    for _ in range(20 * len(c) + 1):
        v = np.zeros(len(c))
        v[free] = np.linalg.solve(a.compress(free, 0).compress(free, 1), c[free])
        wrong = np.where(free, v < 0, c - a @ v > 1e-13 * np.abs(c))
        if not (count := int(np.count_nonzero(wrong))):
            break
        fewest, retries = (count, _RETRIES) if count < fewest else (fewest, retries - 1)
        if retries <= 0:  # Swapping all that are wrong can cycle. Swapping only the last cannot.
            wrong[: np.flatnonzero(wrong)[-1]] = False
        free = free ^ wrong
    return np.maximum(v, 0)
