import re
from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.cancelled import result_without_worker
from qprune.engine.deployability import of_own_score
from qprune.engine.findings import Finding
from qprune.engine.library import Library
from qprune.engine.results import FrontPoint
from qprune.engine.run import Run
from qprune.engine.run.conclusion import conclusion
from qprune.engine.run.outcome import Outcome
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


def priced(noise, costs, shared=0.0):
    """Regression models with this much noise of their own, and some that they share."""
    random = np.random.default_rng(0)
    labels = random.normal(0, 5, 300)
    errors = shared * random.normal(size=300) + np.c_[noise] * random.normal(size=(len(noise), 300))
    models = tuple(f"m{m}" for m in range(len(noise)))
    costs = dict(zip(models, costs, strict=False))
    return Library("regression", models, (), labels + errors, labels, costs=costs)


def test_a_clear_gain_has_its_price_only_if_there_are_costs():
    text = finished(priced([0.8, 1, 1], [2, 3, 3])).result().conclusion
    assert "costs 4 times as much as with the best single model, m0: 8 against 2." in text
    assert "pick=" not in text
    assert "costs" not in finished(priced([0.8, 1, 1], [])).result().conclusion


def test_an_unclear_gain_at_a_high_price_names_a_cheap_pick():
    library = priced([0.01, 0.2, 0.2], [1, 10, 10], shared=2)
    result = finished(library, method="all_models", estimate=True).result()
    assert result.estimate.verdict == "unclear"
    assert "no clear gain for that price" in result.conclusion
    assert "`pick=best_single`" in result.conclusion or "`pick=size-1`" in result.conclusion


@pytest.mark.parametrize(("noise", "pick"), [(0.1, "cheap"), (2, "best_single")])
def test_the_cheapest_pick_is_named_unless_it_is_clearly_worse(noise, pick):
    library = priced([0.01, 0.1, noise], [1, 10, 0.1], shared=2)
    spec = {"method": "all_models", "estimate": True, "exclude": ["m2"]}
    run = finished(library, **spec)
    problem, result = run._problem, run.result()
    recipe, score = problem.single(2)
    outcome = Outcome(problem, run._search, run._singles, run._validation, result.best, None, False)
    outcome.front = [FrontPoint(id="cheap", size=1, cost=0.1, score=score, ensemble=recipe)]
    assert f"`pick={pick}`" in conclusion(outcome)


def test_a_gain_that_comes_only_from_the_single_models_gaps_is_shown_as_such():
    library = priced([0.001] * 4, [], shared=1)
    assert "gaps" not in finished(library).result().conclusion
    absent = np.random.default_rng(1).random((4, 300)) < 0.2
    library = replace(library, predictions=np.where(absent, np.nan, library.predictions))
    result = finished(library, params={"combiner": "convex"}).result()
    assert result.estimate.verdict == "better"
    ours, single = re.search(r"that it has, .* (\S+) against (\S+)\.", result.conclusion).groups()
    assert float(ours) == pytest.approx(float(single), rel=0.02)
    assert float(single) < result.estimate.baseline_score / 1.5


def test_the_price_counts_the_stand_ins_that_rows_run():
    library = priced([3, 0.1], [11, 1])
    library.predictions[1, 5::10] = np.nan
    result = finished(library, max_members=1).result()
    assert result.best.ensemble.cost == 1
    assert "A row costs 2 times as much as with the best single model, m1" in result.conclusion
    assert "recalibrating" not in result.conclusion
