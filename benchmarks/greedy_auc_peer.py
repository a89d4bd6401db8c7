"""Greedy selection on AUC as fast as we can make it: one sort and one compiled pass a candidate.

The idea of a compiled AUC that sorts once is TabArena's. This is not its code.
"""

import numpy as np
from numba import njit

from benchmarks.autogluon_peer import ROUNDS


@njit
def _doubled_wins(keys):
    """Twice the pairs in which the positive row scores higher, and once those that tie."""
    wins = negatives = below = 0
    score = keys[0] >> 1
    for key in keys:
        if key >> 1 != score:
            score, below = key >> 1, negatives
        # Within a tie the negative rows come first, so all of them have been counted.
        positive = np.int64(key & 1)
        wins += positive * (below + negatives)
        negatives += 1 - positive
    return wins


def select(predictions, labels):
    """The members of the best of the rounds, each as often as it was picked, and their AUC."""
    predictions, labels = predictions.astype(np.float32, copy=False), labels.astype(np.uint32)
    total, scores = np.zeros((2, len(labels)), np.float32)
    # Floats from 0 up sort as their bits do, and their sign leaves a bit for the label.
    keys, picked, best = scores.view(np.uint32), [], []
    for _ in range(ROUNDS):
        wins = []
        for own in predictions:
            np.add(total, own, out=scores)
            keys <<= 1
            keys |= labels
            keys.sort()
            wins.append(_doubled_wins(keys))
        picked.append(int(np.argmax(wins)))
        best.append(max(wins))
        total += predictions[picked[-1]]
    positives = int(labels.sum())
    return picked[: np.argmax(best) + 1], max(best) / (2 * positives * (len(labels) - positives))
