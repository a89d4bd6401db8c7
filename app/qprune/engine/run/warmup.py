"""Compile every kernel, or load it from the cache, before a job needs it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from filelock import BaseFileLock, FileLock

from qprune.engine.library import Library
from qprune.engine.run import Run
from qprune.engine.run.estimate import FEWEST_ROWS
from qprune.engine.scoring import row_metrics
from qprune.engine.scoring.jit import cache_folder
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import METHODS, resolve
from qprune.engine.spec.metrics import fitting_metrics
from qprune.engine.summary import Summary, summarise
from qprune.engine.tasks import TASKS


def warm_up() -> None:
    """Run every method and metric on tiny libraries. Processes take turns, so one compiles."""
    with warm_up_lock():
        for step in warm_up_steps():
            step()


def warm_up_lock() -> BaseFileLock:
    """Held by the one process that is warming up the cache."""
    return FileLock(cache_folder(row_metrics.log_loss_sum) / "warm-up.lock")


def warm_up_steps() -> Iterator[Callable[[], None]]:
    """The warm-up as short runs. Those of the default spec come first, as most jobs need them."""
    libraries = list(_libraries())
    for library in libraries:
        yield partial(_run, library, Spec(params={"episodes": 2}))
    for library in libraries:
        for spec in _specs(summarise(library)):
            yield partial(_run, library, spec)


def _run(library: Library, spec: Spec) -> None:
    summary = summarise(library)
    run = Run(library, resolve(spec, summary), summary=summary)
    while not run.done:
        run.advance(math.inf)
    run.result()


def _specs(summary: Summary) -> Iterator[Spec]:
    metrics = fitting_metrics(summary)
    methods = {name: method for name, method in METHODS.items() if not method.misfit(summary)}
    for name, method in methods.items():
        if name == Spec().method:
            continue
        budgets = {"episodes", "steps", "rounds"} & method.params.model_fields.keys()
        yield Spec(method=name, params=dict.fromkeys(budgets, 2))
    if "roc_auc" in metrics:  # its folds screen the single models
        yield Spec(params={"episodes": 2}, metric="roc_auc")
    if "stacking" in methods:
        yield Spec(method="stacking", params={"penalty": "l1"})
    yield Spec(
        method="forward_selection",
        params={"rounds": 1},
        metric="brier" if "brier" in metrics else None,
    )
    for metric in metrics:
        yield Spec(method="eprl", params={"episodes": 1}, metric=metric)


def _libraries() -> Iterator[Library]:
    random = np.random.default_rng(0)
    labels = np.arange(FEWEST_ROWS)  # so that the estimate runs too
    for task, dtype in product(TASKS.values(), (np.float64, np.float32)):
        levels = (0.25, 0.75) if task.has_levels else ()
        classes = next(filter(task.allows, range(4)))
        targets = task.targets(labels % classes if classes else labels, classes or len(levels))
        noise = random.normal(size=(3, *targets.shape))
        p = [task.from_link(task.to_link(targets, 0.2) + of_model) for of_model in noise]
        yield Library(
            task=task.name,
            models=("a", "b", "c"),
            classes=("x", "y", "z")[:classes],
            predictions=np.array(p, dtype),
            labels=labels % classes if classes else labels.astype(np.float64),
            values="probabilities" if classes else None,
            quantiles=levels,
        )
