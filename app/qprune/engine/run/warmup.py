"""Fill numba's cache, so that no job waits for the compiler."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from qprune.engine.library import Library
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import METHODS, resolve
from qprune.engine.spec.metrics import fitting_metrics
from qprune.engine.summary import summarise
from qprune.engine.tasks import TASKS

_SPECS = (
    Spec(method="eprl", params={"episodes": 2}, estimate=False),
    Spec(method="lattice", params={"steps": 2}, estimate=False),
    Spec(method="forward_selection", estimate=False),
    Spec(method="forward_selection", metric="brier", estimate=False),
    Spec(method="stacking", params={"penalty": "l1"}, estimate=False),
)


def warm_up() -> None:
    """Run the methods that have kernels on tiny libraries of each task and precision."""
    for library, spec in product(_libraries(), _SPECS):
        summary = summarise(library)
        if spec.metric in (None, *fitting_metrics(summary)) and not METHODS[spec.method].misfit(
            summary
        ):
            run = Run(library, resolve(spec, summary), summary=summary)
            while not run.done:
                run.advance(math.inf)
            run.result()


def _libraries() -> Iterator[Library]:
    random = np.random.default_rng(0)
    labels = np.arange(30)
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
