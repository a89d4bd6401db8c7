"""Slow, obvious twins of the compiled engine, in plain numpy and scikit-learn."""

from random import Random

import numpy as np
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge


def columns(library, members):
    """[members, rows, classes] in float64."""
    p = library.predictions[list(members)].astype(float)
    return np.stack([1 - p, p], axis=2) if library.task == "binary" else p


def vote(library, members):
    """The class with most votes; then the larger summed probability; then the first."""
    p = library.predictions[list(members)]
    if library.task == "binary":
        lead = 2 * (p > 0.5).sum(0) - len(members)
        return np.where(lead == 0, p.sum(0, dtype=float) > len(members) / 2, lead > 0).astype(int)
    votes = (p.argmax(2)[..., None] == np.arange(p.shape[2])).sum(0)
    return np.where(votes == votes.max(1, keepdims=True), p.sum(0, dtype=float), -1).argmax(1)


def vote_accuracy(library, members):
    if not members:
        return np.bincount(library.labels, library.weights).max() / library.row_weights.sum()
    return np.average(vote(library, members) == library.labels, weights=library.weights)


def mean(library, members, weights=None):
    p = np.average(library.predictions[list(members)].astype(float), axis=0, weights=weights)
    if library.task == "quantile":
        return np.sort(p)
    return p / p.sum(1, keepdims=True) if p.ndim == 2 else p


def weighted_interval_score(y, p, levels):
    """Equation 1 of Bracher et al. (2021) for each row. Without a median, its term is left out."""
    intervals, total = len(levels) // 2, 0
    for k in range(intervals):
        alpha, lower, upper = 2 * levels[k], p[:, k], p[:, -1 - k]
        outside = (lower - y) * (y < lower) + (y - upper) * (y > upper)
        total += alpha / 2 * (upper - lower + 2 / alpha * outside)
    if len(levels) % 2:
        return (total + np.abs(y - p[:, intervals]) / 2) / (intervals + 0.5)
    return total / intervals


def score(library, metric, p, threshold=None):
    """scikit-learn's value of a metric. Without a threshold, a tuned one tries them all."""
    y, weighted = library.labels, {"sample_weight": library.weights}
    if metric in ("rmse", "mae", "r2"):
        name = {"rmse": "root_mean_squared_error", "mae": "mean_absolute_error", "r2": "r2_score"}
        return getattr(metrics, name[metric])(y, p, **weighted)
    if metric == "pinball":
        by_level = zip(p.T, library.quantiles, strict=True)
        return np.mean([metrics.mean_pinball_loss(y, q, alpha=a, **weighted) for q, a in by_level])
    if metric == "wis":
        return np.average(weighted_interval_score(y, p, library.quantiles), weights=library.weights)
    binary = library.task == "binary"
    if metric == "roc_auc":
        return metrics.roc_auc_score(y, p, multi_class="ovr", **weighted)
    if metric == "average_precision":
        return metrics.average_precision_score(y, p, **weighted)
    if metric == "log_loss":
        return metrics.log_loss(y, p, **weighted)
    if metric == "brier":
        return metrics.brier_score_loss(y, p, **weighted)
    if binary and threshold is None and metric != "accuracy":
        return max(score(library, metric, p, cut) for cut in [-1, *np.unique(p)])
    chosen = p > (0.5 if threshold is None else threshold) if binary else p.argmax(1)
    if metric in ("f1", "fmax"):
        average = "binary" if binary else "macro"
        return metrics.f1_score(y, chosen, average=average, zero_division=0, **weighted)
    name = "matthews_corrcoef" if metric == "mcc" else f"{metric}_score"
    return getattr(metrics, name)(y, chosen, **weighted)


def eprl(reward, models, *, episodes, temperature=1000.0, cooling=0.02, gamma=0.9, seed=0):
    """Section 4 of Partalas et al., line by line. Returns Q and the greedy walk's subset."""
    random = np.random.default_rng(seed)
    q = {}

    def values(state):
        return np.array([q.get((state, action), 0.0) for action in ("exclude", "include")])

    for episode in range(episodes):
        t = temperature * (1 - cooling) ** episode
        subset = ()
        for step in range(models):
            state = step, subset
            odds = np.exp((values(state) - values(state).max()) / t)
            action = "include" if random.random() < odds[1] / odds.sum() else "exclude"
            if action == "include":
                subset += (step,)
            q[state, action] = reward(subset) + gamma * values((step + 1, subset)).max()

    subset = ()
    for step in range(models):
        if values((step, subset)).argmax():
            subset += (step,)
    return q, subset


def logistic(library, members, **settings):
    """scikit-learn's stacker's predictions; by default, run to convergence."""
    x = np.column_stack([library.predictions[m] for m in members]).astype(float)
    weights = library.row_weights / library.row_weights.mean()
    if library.task == "regression":
        return Ridge().fit(x, library.labels, weights).predict(x)
    stacker = LogisticRegression(**(settings or {"solver": "newton-cholesky", "tol": 1e-10}))
    p = stacker.fit(x, library.labels, weights).predict_proba(x)
    return p[:, 1] if library.task == "binary" else p


def lattice(f, models, *, steps, strategy="pessimistic", epsilon=0.01, seed=0):
    """The lattice search with random exploration. `f` values a frozenset. Returns Q."""
    random, q, state, dropped = Random(seed), {}, frozenset(), set()

    def values(subset):
        return {a: q.get(subset, {}).get(a, 0.0) for a in range(models) if a not in subset}

    for _ in range(steps):
        choices = {a: value for a, value in values(state).items() if a not in dropped}
        if random.random() < epsilon:
            action = random.choice(list(choices))
        else:
            best = max(choices.values())
            tied = [a for a, value in choices.items() if value == best]
            action = tied[0] if len(tied) == 1 else random.choice(tied)
        after = state | {action}
        reward = f(after) if strategy == "greedy" else f(after) - f(state)
        target = reward + 0.9 * max(values(after).values(), default=0.0)
        q.setdefault(state, {})[action] = choices[action] + 0.1 * (target - choices[action])
        if strategy == "greedy" or reward >= 0:
            state, dropped = after if len(after) < models else frozenset(), set()
        elif strategy == "backtrack" and len(choices) > 1:
            dropped.add(action)
        else:
            state, dropped = frozenset(), set()
    return q


def forward_selection(loss, models, *, rounds):
    """The best bag of Caruana's selection with replacement."""
    bags = [[]]
    for _ in range(rounds):
        bag = bags[-1]
        options = sorted(range(models), key=lambda m: m not in bag)
        bags.append(min(([*bag, m] for m in options), key=loss))
    return min(bags[1:], key=lambda bag: round(loss(bag), 12))
