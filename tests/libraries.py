"""Seeded synthetic libraries."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from qprune.engine.arrays import OneHot
from qprune.engine.library import Library


def make_library(task="binary", models=6, rows=200, seed=0, *, classes=3, decimals=3, **fields):
    """Models of mixed skill whose errors are partly shared. Rounding makes ties."""
    if task == "quantile":
        return make_forecasts(models, rows, seed, decimals=decimals, **fields)
    random = np.random.default_rng(seed)
    width = {"binary": 2, "multiclass": classes, "regression": 1}[task]
    signal = 1.5 * random.normal(size=(rows, width))
    noise = random.uniform(0.5, 2, (models, 1, 1)) * random.normal(size=(models, rows, width))
    guesses = signal + 0.3 * random.normal(size=signal.shape) + noise
    if task == "regression":
        predictions, labels = guesses[..., 0], signal[:, 0] + 0.5 * random.normal(size=rows)
    else:
        labels = (signal + random.gumbel(size=signal.shape)).argmax(1)
        labels[:width] = np.arange(width)
        odds = np.exp(0.6 * guesses)
        predictions = odds / odds.sum(2, keepdims=True)
        predictions = predictions[..., 1] if task == "binary" else predictions
    names = {"binary": ("no", "yes"), "multiclass": [f"c{c}" for c in range(width)]}
    return Library(
        **{
            "task": task,
            "models": tuple(f"m{m}" for m in range(models)),
            "classes": tuple(names.get(task, ())),
            "predictions": np.ascontiguousarray(predictions.round(decimals), np.float32),
            "labels": labels,
            "values": None if task == "regression" else "probabilities",
            **fields,
        }
    )


def make_forecasts(models=6, rows=200, seed=0, *, quantiles=(0.1, 0.5, 0.9), decimals=3, **fields):
    """Quantiles that are too narrow or too wide, around centres of mixed skill. Some rows cross."""
    points = make_library("regression", models, rows, seed, decimals=decimals)
    random = np.random.default_rng([seed, 1])
    normal = np.array([NormalDist().inv_cdf(level) for level in quantiles])
    spreads = random.uniform(0.5, 1.5, (models, 1, 1)) * normal
    jitter = 0.25 * random.normal(size=(models, rows, len(quantiles)))
    predictions = (points.predictions[..., None] + spreads + jitter).round(decimals)
    own = {"task": "quantile", "predictions": predictions.astype(np.float32)}
    return replace(points, **{**own, "quantiles": tuple(quantiles), **fields})


def make_hard_labels(models=5, rows=120, classes=4, seed=0, **fields):
    """Models that name a class, which is a guess on some of the rows."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(rows) % classes)
    knows = random.random((models, rows)) < np.linspace(0.5, 0.7, models)[:, None]
    codes = np.where(knows, labels, random.integers(classes, size=(models, rows)))
    names = tuple(f"m{m}" for m in range(models)), tuple(f"c{c}" for c in range(classes))
    return Library("multiclass", *names, OneHot(codes, classes), labels, "labels", **fields)
