"""The fastest greedy selection that we know, alone and with an estimate from five folds."""

import numpy as np
from scipy.stats import rankdata

from benchmarks import autogluon_peer, greedy_auc_peer
from qprune.engine.scoring.measure import Measure

FOLDS = 5


def numpy_greedy(p, y, metric):
    """Caruana's 25 rounds, with every candidate of a round scored in one array operation."""
    picked = []
    if metric == "log_loss":
        p = np.abs((1 - y).astype(p.dtype) - p) if p.ndim == 2 else p[:, np.arange(len(y)), y]
    elif metric == "rmse":
        p = p - y.astype(p.dtype)
    total, squares = np.zeros_like(p[0]), (p * p).reshape(len(p), -1).sum(1)
    for count in range(1, autogluon_peer.ROUNDS + 1):
        if metric == "rmse":
            losses = squares + 2 * p @ total
        elif metric == "log_loss":
            losses = -np.log(np.maximum(total + p, 1e-15)).sum(1)
        elif metric == "roc_auc":
            losses = -rankdata(total + p, axis=1) @ y
        else:
            losses = ((total + p > count / 2 if p.ndim == 2 else (total + p).argmax(2)) != y).sum(1)
        picked.append(int(losses.argmin()))
        total += p[picked[-1]]
    return picked


def fastest(predictions, labels, metric):
    """The members, each as often as it was picked."""
    if metric == "roc_auc":
        return greedy_auc_peer.select(predictions, labels)[0]
    return numpy_greedy(predictions, labels, metric)


def with_folds(library, metric):
    """The members and their held-out score: the selection on all rows, and again in each fold."""
    p, y = library.predictions, library.labels
    fold_of_row = np.random.default_rng(0).permutation(len(y)) % FOLDS
    held_out = np.empty(p.shape[1:])
    for fold in range(FOLDS):
        training, held = np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)
        picked = fastest(p.take(training, 1), y[training], metric)
        held_out[held] = p[np.ix_(picked, held)].mean(0)
    return fastest(p, y, metric), Measure(library, metric).score(held_out)
