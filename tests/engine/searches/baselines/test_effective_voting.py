import numpy as np
import pytest
from scipy.stats import ttest_rel

from qprune.engine.searches.baselines.effective_voting import deal_folds, significantly_worse
from tests import twins
from tests.libraries import make_library
from tests.runs import finished, names


@pytest.mark.parametrize(
    ("shortfalls", "worse"),
    # With two degrees of freedom the critical t is 4.30; the first two have 3.46 and 5.20.
    [([1, 2, 3], False), ([2, 3, 4], True), ([-2, -3, -4], False), ([0, 0], False), ([1, 1], True)],
)
def test_the_t_test_on_paper(shortfalls, worse):
    assert significantly_worse(np.array(shortfalls, float), 0.05) == worse


def test_it_keeps_the_models_that_scipy_does_not_find_worse():
    library = make_library(models=12, rows=400, weights=np.arange(400.0) % 3)
    folds = [library.take(rows) for rows in deal_folds(library, 10, 0)]
    scores = [[twins.vote_accuracy(fold, [m]) for fold in folds] for m in range(12)]
    best = max(range(12), key=lambda m: twins.vote_accuracy(library, [m]))
    kept = [m for m in range(12) if m == best or ttest_rel(scores[best], scores[m]).pvalue > 0.05]
    assert 1 < len(kept) < 12
    spec = {"method": "effective_voting", "metric": "accuracy"}
    recipe = finished(library, **spec).result().best.ensemble
    assert (recipe.combiner, names(recipe)) == ("vote", [f"m{m}" for m in kept])
    assert names(finished(library, **spec, max_members=1).result().best.ensemble) == [f"m{best}"]


def test_a_group_stays_in_one_fold():
    library = make_library(groups=np.arange(200) % 4)
    folds = [set(library.groups[rows]) for rows in deal_folds(library, 10, 0)]
    assert sorted(map(sorted, folds)) == [[0], [1], [2], [3]]


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "mcc", "fmax", "f1"])
def test_a_class_may_be_missing_from_most_folds(metric):
    library = make_library(rows=30, labels=(np.arange(30) < 2).astype(np.int64))
    result = finished(library, method="effective_voting", metric=metric).result()
    assert result.baselines.best_single.model in names(result.best.ensemble)
