import numpy as np
import pytest

from qprune.engine.cancelled import result_without_worker
from qprune.engine.deployability import of_own_score
from qprune.engine.findings import Finding
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.summary import summarise
from tests.engine.run.test_verdict import one_far_ahead
from tests.libraries import make_library
from tests.runs import findings_of, finish, finished, resolved


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_sound_answer_has_only_the_warnings_of_its_dataset(task):
    library = make_library(task, rows=600)
    odd = [Finding(code="odd", message="Odd.")]
    assert finish(Run(library, resolved(library), findings=odd)).result().findings == odd


@pytest.mark.parametrize(
    ("models", "fields", "spec", "blocks"),
    [
        (["m0"], {}, {}, True),
        (["m0"], {}, {"exclude": ["m0"]}, False),
        ([], {}, {"exclude": ["m0"]}, True),
        (["m0"], {"withheld": frozenset({"m0"})}, {}, False),
        (["m0"], {"withheld": frozenset({"m0"})}, {"include": ["m0"]}, True),
        (["m0"], {"requires": {"m1": ("m0",)}}, {"candidates": ["m1", "m2"]}, True),
    ],
)
def test_a_datasets_finding_blocks_only_if_its_models_may_run(models, fields, spec, blocks):
    library = make_library(rows=300, **fields)
    spec = resolved(library, estimate=False, **spec)
    leak = [Finding(code="leak", models=models, message="Leak.", blocking=True)]
    result = finish(Run(library, spec, findings=leak)).result()
    alone = result_without_worker(spec, summarise(library), [result.best], result.baselines, leak)
    assert findings_of(result)[0] == findings_of(alone)[0] == ("leak", models, blocks)


@pytest.mark.parametrize(
    ("rows", "score", "blocks"), [(100, 0.95, False), (5000, 0.95, True), (10**6, 0.979, False)]
)
def test_without_an_estimate_only_a_clear_loss_blocks(rows, score, blocks):
    (finding,) = of_own_score(Spec(metric="accuracy"), rows, score, 0.98, "a")
    assert finding.blocking == blocks


def test_a_named_baseline_is_compared_even_without_an_estimate():
    library = one_far_ahead()
    good = finished(library, estimate=False).result().best.ensemble
    for baseline in ("m1", good):
        result = finished(library, estimate=False, exclude=["m1"], baseline=baseline).result()
        assert ("worse_than_baseline", [], True) in findings_of(result)


def test_an_answer_below_the_best_single_model_with_no_estimate_gets_a_warning():
    result = finished(one_far_ahead(), method="all_models").result()
    assert findings_of(result) == [("worse_than_baseline", ["m1"], True)]


@pytest.mark.parametrize(
    ("priced", "max_cost", "warns"), [(4, 3, True), (4, None, False), (6, 3, False), (0, 3, False)]
)
def test_a_cost_limit_over_models_with_and_without_costs_gets_a_warning(priced, max_cost, warns):
    library = make_library(rows=600, costs={f"m{m}": 0.5 for m in range(priced)})
    result = finished(library, max_cost=max_cost).result()
    assert findings_of(result) == [("cost", ["m4", "m5"], False)] * warns


def test_a_tuned_threshold_does_not_hide_that_the_labels_belong_to_other_rows():
    labels = np.random.default_rng(2).permutation(make_library(rows=300).labels)
    result = finished(make_library(rows=300, labels=labels), metric="f1").result()
    assert ("no_skill", [], True) in findings_of(result)
