from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError
from sklearn.metrics import f1_score, precision_score, recall_score

from qprune import Recipe
from qprune.engine.scoring.decisions import with_error_costs
from qprune.engine.spec.operating_point import cost_matrix
from qprune.errors import InputError
from qprune.export.python import to_python
from tests.libraries import make_library
from tests.runs import apply, findings_of, finished, resolved

MEASURES = {
    "min_precision": precision_score,
    "min_recall": recall_score,
    "alert_rate": lambda _, decided, sample_weight=None: np.average(decided, weights=sample_weight),
}
POINTS = [("min_precision", 0.9), ("min_recall", 0.95), ("alert_rate", 0.1)]
COSTS = {"c0": {"c1": 1, "c2": 2}, "c1": {"c0": 20, "c2": 10}, "c2": {"c0": 1, "c1": 3}}


def decided(recipe, library):
    return recipe.decisions(apply(recipe, library))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rule", "target"), POINTS)
def test_a_point_holds_on_new_rows_and_leaves_the_probabilities_alone(rule, target, weighted):
    library = make_library(rows=24_000)
    if weighted:
        library = replace(library, weights=np.where(library.labels, 1.0, 2.0))
    seen, new = library.take(np.arange(4000)), library.take(np.arange(4000, 24_000))
    result = finished(seen, operating_point={rule: target}).result()
    recipe, held_out = result.best.ensemble, result.estimate.operating_point
    assert replace(recipe, threshold=None) == finished(seen, estimate=False).result().best.ensemble
    on_seen, on_new = (
        MEASURES[rule](rows.labels, decided(recipe, rows), sample_weight=rows.weights)
        for rows in (seen, new)
    )
    assert on_seen <= target if rule == "alert_rate" else on_seen >= target
    assert on_new == pytest.approx(target, abs=0.03)
    assert getattr(held_out, rule.removeprefix("min_")) == pytest.approx(on_new, abs=0.03)
    assert held_out.supported
    assert result.warnings == []


@pytest.mark.parametrize("estimate", [True, False])
@pytest.mark.parametrize(
    "point",
    [
        {"min_precision": 0.999},
        {"min_recall": 0.999},
        {"alert_rate": 0.001},
        {"error_costs": {"yes": {"no": 1e6}, "no": {"yes": 1}}},
    ],
)
def test_a_point_that_the_rows_cannot_support_is_said_to_be_so(point, estimate):
    result = finished(make_library(), operating_point=point, estimate=estimate).result()
    assert "The rows cannot support" in result.conclusion
    assert findings_of(result)[-1] == ("operating_point", [], False)
    assert not (estimate and result.estimate.operating_point.supported)


def test_two_classes_costs_become_the_threshold_at_which_they_balance():
    point = {"error_costs": {"YES": {"no": 9}, "no": {"yes": 1}}}
    recipe = finished(make_library(), operating_point=point).result().best.ensemble
    assert (recipe.format, recipe.threshold, recipe.error_costs) == (1, 0.1, None)


def test_more_classes_costs_choose_the_class_of_least_expected_cost(tmp_path):
    library = make_library("multiclass", rows=2000)
    result = finished(library, operating_point={"error_costs": COSTS}).result()
    result.best.ensemble.save(tmp_path / "recipe.json")
    recipe = Recipe.load(tmp_path / "recipe.json")
    columns = dict(zip(library.models, library.predictions, strict=True))
    p, chosen, classes = recipe.predict_proba(columns), recipe.predict(columns), library.classes

    def cost(true, predicted):
        return COSTS[classes[true]].get(predicted, 0)

    expected = [min(classes, key=lambda c: row @ [cost(t, c) for t in range(3)]) for row in p]
    assert chosen.tolist() == expected
    paid = np.mean(list(map(cost, library.labels, chosen)))
    assert paid < 0.7 * np.mean(list(map(cost, library.labels, np.array(classes)[p.argmax(1)])))
    assert result.estimate.operating_point.cost == pytest.approx(paid, rel=0.1)
    assert recipe.format == 2  # so that a version that would ignore the costs refuses it


@pytest.mark.parametrize("entries", [0, 1, 60])
def test_costs_between_many_classes_are_listed_and_decide_as_their_matrix(entries, tmp_path):
    rng, classes, costs = np.random.default_rng(0), tuple(f"c{i}" for i in range(50)), {}
    for true, predicted in rng.choice(classes[:12], (entries, 2)).tolist():
        costs.setdefault(true, {})[predicted] = rng.uniform(0, 9) * (-1 if true == predicted else 1)
    members = [{"model": "a", "weight": 1}]
    fields = {"task": "multiclass", "combiner": "mean", "members": members, "size": 1, "cost": 1}
    plain = Recipe.load(fields | {"classes": classes})
    with_error_costs(plain, {"error_costs": costs}).save(tmp_path / "recipe.json")
    recipe, exported = Recipe.load(tmp_path / "recipe.json"), {}
    assert (recipe.format, len(recipe.error_costs)) == (6, sum(map(len, costs.values())))
    adapter = TypeAdapter(Recipe)
    assert adapter.validate_json(adapter.dump_json(recipe)) == recipe
    exec(to_python(recipe), exported)
    p = rng.dirichlet(np.ones(50), 3000)
    expected = np.array(classes)[(p @ cost_matrix(costs, classes)).argmin(1)].tolist()
    assert recipe.predict({"a": p}).tolist() == exported["predict"]({"a": p}).tolist() == expected
    assert recipe.cost_matrix() == pytest.approx(cost_matrix(costs, classes))
    entry = {"true": 0, "predicted": 1, "cost": 2}
    for wrong in ([entry, entry], [entry | {"true": -1}], [entry | {"predicted": 50}]):
        with pytest.raises(InputError):
            Recipe.load(fields | {"classes": classes, "error_costs": wrong})


def test_every_pick_decides_by_the_point_and_is_scored_on_those_decisions():
    library = make_library(rows=1000)
    result = finished(library, metric="f1", operating_point={"min_recall": 0.95}).result()
    for point in [result.best, result.policy, result.baselines.best_single, *result.front]:
        decisions = decided(point.ensemble, library)
        assert recall_score(library.labels, decisions) >= 0.95
        assert point.score == pytest.approx(f1_score(library.labels, decisions))


def test_errors_that_are_not_listed_get_a_warning():
    point = {"error_costs": {"c1": {"c0": 5}}}
    result = finished(make_library("multiclass", rows=600), operating_point=point).result()
    assert findings_of(result)[0] == ("operating_point", [], False)


@pytest.mark.parametrize(
    ("task", "point", "message"),
    [
        ("regression", {"alert_rate": 0.1}, "a regression task has none"),
        ("multiclass", {"min_recall": 0.9}, "needs two classes.*`error_costs`"),
        ("binary", {"error_costs": {"yse": {"no": 2}}}, "no class 'yse'. Did you mean 'yes'"),
        ("binary", {"error_costs": {"yes": {"no": 2}, "Yes": {"no": 3}}}, "'yes' twice"),
        ("binary", {"error_costs": {"yes": {"yes": 5}}}, "costs less than being right"),
        ("binary", {"error_costs": {"yes": {"no": 0}, "no": {"yes": 0}}}, "no error costs more"),
        ("binary", {}, "exactly one of"),
        ("binary", {"min_recall": 0.9, "alert_rate": 0.1}, "exactly one of"),
        ("binary", {"min_recall": 90}, "less than or equal to 1"),
        ("binary", {"recall": 0.9}, "Extra inputs"),
    ],
)
def test_a_point_that_has_no_meaning_is_refused(task, point, message):
    with pytest.raises((InputError, ValidationError), match=message):
        resolved(make_library(task), operating_point=point)
