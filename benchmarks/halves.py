"""The held-out protocol: libraries, their halves, and losses that owe nothing to the engine."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import gmean, rankdata

from benchmarks.bundled import train_library
from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.results import Result
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise

METRICS = {
    "binary": ("roc_auc", "log_loss", "accuracy"),
    "multiclass": ("log_loss", "accuracy"),
    "regression": ("rmse",),
}
BUNDLED = {"breast_cancer": "binary", "digits": "multiclass", "diabetes": "regression"}


def libraries(data: Path | None) -> dict[str, Library]:
    """Those in `data/libraries`, or else three that are trained on the spot."""
    if data is None:
        return {name: train_library(task) for name, task in BUNDLED.items()}
    paths = sorted((data / "libraries").glob("*.npz"))
    if not paths:
        raise SystemExit(f"{data / 'libraries'} has no .npz files. Correct or leave out --data.")
    return {path.stem: load(path) for path in paths}


def load(path: Path) -> Library:
    with np.load(path) as file:
        models, classes = tuple(file["models"].tolist()), tuple(file["classes"].tolist())
        return Library(
            task=str(file["task"]),
            models=models,
            classes=classes,
            predictions=file["predictions"],
            labels=file["labels"],
            values="probabilities" if classes else None,
            quantiles=tuple(file["quantiles"].tolist()) if "quantiles" in file else (),
            costs=dict(zip(models, file["cost"].tolist(), strict=True)) if "cost" in file else {},
            groups=np.unique(file["groups"], return_inverse=True)[1] if "groups" in file else None,
            times=np.unique(file["time"], return_inverse=True)[1] if "time" in file else None,
        )


def splits(library: Library, seeds: list[int]) -> Iterator[tuple[int, Library, Library]]:
    """Each seed with its selection half and its test half, stratified by class."""
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(library.rows)
        strata = [order[library.labels[order] == c] for c in range(len(library.classes))] or [order]
        halves = (np.sort(np.concatenate([rows[first::2] for rows in strata])) for first in (0, 1))
        yield seed, *map(library.take, halves)


def start(library: Library, **spec) -> Run:
    summary = summarise(library)
    return Run(library, resolve(Spec(**spec), summary), summary=summary)


def finish(library: Library, **spec) -> Result:
    run = start(library, **spec)
    while not run.done:
        run.advance()
    return run.result()


def predict(recipe: Recipe, library: Library) -> np.ndarray:
    return recipe.combine(dict(zip(library.models, library.predictions, strict=True)))


def loss(metric: str, predicted: np.ndarray, labels: np.ndarray) -> float:
    """RMSE, log loss, 1 − AUC or the error rate."""
    predicted = predicted.astype(np.float64)
    if metric == "rmse":
        return float(np.sqrt(np.mean((predicted - labels) ** 2)))
    if metric == "roc_auc":
        positives, negatives = np.sum(labels == 1), np.sum(labels == 0)
        pairs = rankdata(predicted)[labels == 1].sum() - positives * (positives + 1) / 2
        return float(1 - pairs / (positives * negatives))
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    if metric == "accuracy":
        return float(np.mean(predicted.argmax(1) != labels))
    clipped = predicted.clip(1e-15, 1 - 1e-15)
    return float(-np.log(clipped[np.arange(len(labels)), labels] / clipped.sum(1)).mean())


def best_single(library: Library, metric: str) -> int:
    return int(np.argmin([loss(metric, model, library.labels) for model in library.predictions]))


def balanced_mean(ratios: dict[tuple, float]) -> float:
    """The geometric mean within each task and metric, and then across them."""
    groups = defaultdict(list)
    for (_, task, metric), ratio in ratios.items():
        groups[task, metric].append(ratio)
    return gmean([gmean(group) for group in groups.values()])
