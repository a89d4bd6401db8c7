"""Which models the uploaded rows run in a cascade, and in what order."""

from collections import Counter

import numpy as np

from qprune.engine.arrays import Ints, Predictions, on_rows, row_blocks
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import follow
from qprune.engine.results import CascadePath
from qprune.engine.scoring.problem import Problem


def cascade_paths(problem: Problem, cascade: Recipe) -> list[CascadePath]:
    """Every path that some row takes, the most common first."""
    rows = np.arange(problem.library.rows)
    counts: Counter[tuple[str, ...]] = Counter()
    for block in row_blocks((len(rows), *cascade.row_shape)):
        counts += _count_paths(problem, cascade, rows[block])
    return [
        CascadePath(models=list(models), share=count / len(rows))
        for models, count in counts.most_common()
    ]


def _count_paths(problem: Problem, cascade: Recipe, rows: Ints) -> Counter[tuple[str, ...]]:
    paths: list[tuple[str, ...]] = [()]
    path_of_row = np.zeros(len(rows), np.intp)

    def read(model: str, reaching: Ints) -> Predictions:
        so_far, positions = np.unique(path_of_row[reaching], return_inverse=True)
        path_of_row[reaching] = len(paths) + positions
        paths.extend([(*paths[path], model) for path in so_far])
        return on_rows(problem.columns[model], rows[reaching])

    follow(cascade, len(rows), read)
    counts = np.bincount(path_of_row).tolist()
    return Counter({paths[path]: count for path, count in enumerate(counts) if count})
