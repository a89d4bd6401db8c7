from collections import Counter

import numpy as np
import pytest

from qprune.engine.recipe.cascade import follow
from tests.libraries import make_library
from tests.runs import finished


def path_of(recipe, library, row):
    models = []

    def read(model, _):
        models.append(model)
        return np.asarray(library.columns[model])[[row]]

    follow(recipe, 1, read)
    return tuple(models)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_paths_are_those_of_the_rows_taken_one_at_a_time(task, monkeypatch):
    library = make_library(task, rows=600)
    monkeypatch.setattr("qprune.engine.arrays._BLOCK_VALUES", 256)
    spec = {"method": "cascade", "metric": "accuracy", "max_cost": 1.6, "estimate": False}
    result = finished(library, **spec).result()
    counts = Counter(path_of(result.best.ensemble, library, row) for row in range(library.rows))
    assert len(counts) > 1
    shares = {tuple(path.models): path.share for path in result.paths}
    assert shares == {path: count / library.rows for path, count in counts.items()}
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


def test_an_ordinary_ensemble_has_no_paths():
    assert finished(make_library("binary"), method="best_single").result().paths is None
