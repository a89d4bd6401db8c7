from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.run import Run
from qprune.errors import InputError
from tests.libraries import make_library
from tests.runs import apply, findings_of, finished, names, resolved

TASKS = ["binary", "multiclass", "regression"]


def weeks(task="binary", **fields):
    """Two windows, of which a tenth of the rows differ."""
    library = make_library(task, 20, 2200, **fields)
    return library.take(np.arange(2000)), library.take(np.arange(200, 2200))


def best(library, **spec):
    return finished(library, estimate=False, **spec).result().best.ensemble


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("combiner", ["log_linear", "convex"])
def test_an_incumbent_stays_exactly_as_it_is_when_little_has_changed(task, combiner):
    (before, after), params = weeks(task), {"combiner": combiner}
    old = best(before, params=params)
    result = finished(after, incumbent=old, params=params).result()
    assert best(after, params=params) != old == result.best.ensemble
    assert (result.decision.action, result.decision.added, result.decision.removed) == (
        "keep",
        [],
        [],
    )
    assert result.estimate.verdict == "better"


def test_a_shift_that_new_weights_mend_keeps_the_members():
    before, after = weeks("regression")
    old = best(before)
    result = finished(replace(after, labels=after.labels + 1), incumbent=old).result()
    assert result.decision.action == "reweight"
    assert set(names(result.best.ensemble)) == set(names(old))
    assert result.best.ensemble.intercepts[0] == pytest.approx(old.intercepts[0] + 1, abs=0.05)


@pytest.mark.parametrize("included", [False, True])
def test_a_reweight_drops_a_member_that_no_longer_pays_its_price(included):
    before, after = weeks("regression")
    old = best(before)
    *others, faded = names(old)
    noise = np.random.default_rng(0).normal(size=after.rows)
    after.predictions[after.models.index(faded)] = noise
    spec = {"include": [faded] * included, "candidates": names(old)}
    result = finished(after, incumbent=old, estimate=False, **spec).result()
    assert set(names(result.best.ensemble)) == {*others, *spec["include"]}
    assert result.decision.removed == [faded] * (not included)


def test_a_much_better_model_is_taken_unless_the_price_forbids_it():
    before, after = weeks("regression")
    old = best(before)
    new = next(m for m, name in enumerate(after.models) if name not in names(old))
    after.predictions[new] = after.labels + 0.3 * np.random.default_rng(1).normal(size=after.rows)
    decision = finished(after, incumbent=old).result().decision
    assert (decision.action, after.models[new] in decision.added) == ("switch", True)
    assert best(after, incumbent=old, params={"switch_price": 100}) == old
    # But an incumbent that is kept at any price is still not handed over if it is worse.
    result = finished(after, incumbent=old, params={"switch_price": 100}).result()
    assert (result.estimate.fell_back, names(result.best.ensemble)) == (True, [after.models[new]])


def test_an_incumbent_gains_nothing_from_having_been_fitted_to_these_rows():
    library = make_library("regression", 60, 80)
    overfitted = finished(library, method="stacking").result().best
    result = finished(library, incumbent=overfitted.ensemble).result()
    assert result.decision.action == "switch"
    assert result.best.score > overfitted.score
    assert result.estimate.score == finished(library).result().estimate.score


def test_a_member_that_is_gone_forces_a_switch_that_keeps_the_others():
    before, after = weeks()
    old = best(before)
    gone = names(old)[-1]
    renamed = replace(
        after, models=tuple(m.replace(gone, "x") if m == gone else m for m in after.models)
    )
    decision = finished(renamed, incumbent=old).result().decision
    assert (decision.action, decision.removed) == ("switch", [gone])
    assert f"no longer has its member {gone!r}" in decision.reason


@pytest.mark.parametrize(
    ("limit", "why"),
    [
        (lambda old: {"max_members": old.size - 1}, "`max_members` is"),
        (lambda old: {"max_cost": old.cost - 1}, "`max_cost` is"),
        (lambda old: {"exclude": names(old)[:1]}, "is excluded"),
        (lambda old: {"exclude": names(old)[:2]}, "are excluded"),
        (
            lambda old: {"include": sorted({f"m{m}" for m in range(20)} - set(names(old)))[:1]},
            "`include`",
        ),
    ],
)
def test_a_limit_that_it_breaks_forces_a_switch_and_holds_in_every_snapshot(limit, why):
    before, after = weeks()
    old = best(before)
    run = Run(after, resolved(after, incumbent=old, **limit(old)))
    assert run.snapshot().ensemble.size == 1
    result = finished(after, incumbent=old, **limit(old)).result()
    assert (result.decision.action, why in result.decision.reason) == ("switch", True)
    assert result.decision.added or result.decision.removed


def test_a_forced_switch_that_is_cut_short_comes_with_a_warning():
    before, after = weeks()
    old = best(before)
    spec = {"incumbent": old, "exclude": names(old)[:1]}
    run = Run(after, resolved(after, **spec))
    run.cancel()
    assert ("early_switch", [], True) in findings_of(run.result())
    assert not finished(after, **spec).result().blocking


def test_other_classes_force_a_switch_and_a_faulty_recipe_is_refused():
    old, library = best(make_library("multiclass")), make_library()
    assert "other classes" in finished(library, incumbent=old).result().decision.reason
    with pytest.raises(InputError, match=r"`incumbent`.*lacks"):
        resolved(library, incumbent=replace(old, intercepts=None))


def test_a_job_that_must_give_a_plain_average_does_not_keep_other_weights():
    before, after = weeks()
    result = finished(after, incumbent=best(before), params={"combiner": "convex"}).result()
    assert result.best.ensemble.combiner == "convex"
    assert result.decision.action != "keep"
    assert "asks for a plain average" in result.decision.reason


def test_the_same_classes_in_another_order_are_not_called_other_classes():
    library = make_library("multiclass")
    old = best(library)
    decision = (
        finished(library, incumbent=replace(old, classes=old.classes[::-1])).result().decision
    )
    assert (decision.action, "in the order" in decision.reason) == ("switch", True)


@pytest.mark.parametrize(
    ("old_spec", "new_spec", "action"),
    [
        ({"metric": "f1"}, {"metric": "f1"}, "keep"),
        ({"operating_point": {"min_recall": 0.9}},) * 2 + ("keep",),
        (
            {"operating_point": {"min_recall": 0.9}},
            {"operating_point": {"min_recall": 0.5}},
            "reweight",
        ),
        ({"metric": "f1"}, {}, "reweight"),
    ],
)
def test_its_threshold_stays_as_long_as_it_serves(old_spec, new_spec, action):
    before, after = weeks()
    old = best(before, **old_spec)
    result = finished(after, incumbent=old, **new_spec).result()
    assert result.decision.action == action
    assert np.array_equal(apply(result.best.ensemble, after), apply(old, after))


def test_another_method_says_how_its_answer_differs():
    before, after = weeks()
    old = best(before)
    result = finished(after, method="best_single", incumbent=old).result()
    assert set(result.decision.removed) == set(names(old)) - set(names(result.best.ensemble))
    assert finished(after).result().decision is None


@pytest.mark.parametrize("stale", [False, True])
def test_it_starts_from_the_incumbent_and_ends_the_same_however_often_it_is_resumed(stale):
    before, after = weeks()
    old = best(before, candidates=["m0", "m1"] if stale else None)
    spec = resolved(after, incumbent=old, estimate=False)
    run = Run(after, spec)
    seen = [run.snapshot()]
    while not run.done:
        run.advance(0)
        seen += filter(None, [run.snapshot()])
        run = Run(after, spec, checkpoint=run.checkpoint(), last=seen[-1])
    assert seen[0].ensemble == old
    assert sorted(seen, key=lambda snapshot: snapshot.objective) == seen
    assert run.result().best.ensemble == best(after, incumbent=old)
    assert run.result().decision.action == ("switch" if stale else "keep")


@pytest.mark.parametrize("costs", [{}, {"m0": 3.0}])
def test_the_operating_point_of_a_kept_incumbent_is_what_its_own_threshold_achieves(costs):
    (before, after), point = weeks(), {"min_recall": 0.9}
    old = best(before, operating_point=point)
    result = finished(replace(after, costs=costs), incumbent=old, operating_point=point).result()
    assert result.decision.action == "keep"
    alerts, figures = old.decisions(apply(old, after)), result.estimate.operating_point
    assert figures.recall == pytest.approx(alerts[after.labels == 1].mean())
    assert figures.precision == pytest.approx(after.labels[alerts == 1].mean())
