"""A dataset's profiles as arrays, and the figures that its findings quote."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from qprune.engine.arrays import Floats
from qprune.engine.batches import changes
from qprune.engine.batches.profiles import Means, Profile
from qprune.engine.batches.regimes import ENOUGH_ROWS


class History:
    """Batches and models are known by their positions. The models are in the newest's order."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self.profiles, self.models = profiles, profiles[-1].models
        places = [{model: m for m, model in enumerate(p.models)} for p in profiles]
        order = np.arange(len(places))[:, None], [[own[m] for m in self.models] for own in places]
        self.loss = changes.as_sums([p.loss for p in profiles])[order]
        self.standing = changes.as_sums([p.standing for p in profiles])[order]
        self.own_standing = changes.as_sums([_centred(p.standing) for p in profiles])[order]
        """Less the median model's: among few models, one's fault moves every standing."""
        self.labels = changes.as_sums([p.labels for p in profiles])
        self.squared_error = np.array([p.squared_error for p in profiles])[order]
        self.error_rate = np.array([p.error_rate for p in profiles])[order]
        correlations = [p.loss.model_copy(update={"mean": p.correlation}) for p in profiles]
        self.correlations = changes.as_sums(correlations)[order]
        """With the labels. Only their means are read."""
        self.rows, self.median_loss = self.loss[:, 0, 0].copy(), np.median(self.loss, axis=1)
        self.shares = np.array([p.shares or [1.0] * len(p.models) for p in profiles])[order]
        # A model's figures count by its rows. With none, they count for next to nothing.
        self._weights = self.shares.clip(1e-9)
        for sums in (self.loss, self.standing, self.own_standing, self.correlations):
            sums *= self._weights[..., None]
        self.leaks: list[set[str]] = []
        for batch in range(len(profiles)):
            self.leaks.append(self._leaks(batch))

    def _leaks(self, batch: int) -> set[str]:
        """Those that the batch shows alone, but for models that lead only as others fell behind."""
        alone = self.profiles[batch].alone
        named = {m for own in alone if own.code == "leak" and own.blocking for m in own.models}
        if not named or self.rows[:batch].sum() < ENOUGH_ROWS:
            return named
        has_gained = self.squared_error[batch] < self.squared_errors(list(range(batch))) / 2
        return named & set(compress(self.models, has_gained)).union(*self.leaks)

    def losses(self, batches: list[int]) -> Floats:
        """Each model's mean loss."""
        return changes.pool(self.loss[batches].sum(0)).mean

    def squared_errors(self, batches: list[int]) -> Floats:
        """Each model's mean squared error."""
        rows = self.rows[batches, None] * self._weights[batches]
        return np.asarray(np.average(self.squared_error[batches], 0, rows))

    def rows_of(self, batches: list[int]) -> Floats:
        """How many effective rows each model has."""
        return np.asarray(self.rows[batches] @ self.shares[batches])

    def correlation(self, batches: list[int]) -> float:
        """With the labels: the median model's, or what the best honest one has beyond chance."""
        each = changes.pool(self.correlations[batches].sum(0)).mean
        median, chance = np.median(each), 3 / np.sqrt(self.rows_of(batches).clip(1e-9))
        each[np.isin(self.models, [m for b in batches for m in self.leaks[b]])] = median
        return float(median if median < -chance.min() else max(median, (each - chance).max()))

    def name(self, batches: list[int]) -> str:
        """Such as "batch 3 (250 rows)". The oldest is batch 1."""
        rows = sum(self.profiles[b].rows for b in batches)
        first, last = batches[0] + 1, batches[-1] + 1
        if first == last:
            return f"batch {first} ({rows:,} rows)"
        some = "" if len(batches) > last - first else f"{len(batches)} of "
        return f"{some}batches {first} to {last} ({rows:,} rows)"


def _centred(means: Means) -> Means:
    mean = np.array(means.mean)
    return means.model_copy(update={"mean": (mean - np.median(mean)).tolist()})
