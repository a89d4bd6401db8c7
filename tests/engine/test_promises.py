"""What every method promises."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from qprune.engine.run import Run
from qprune.engine.scoring.measure import Measure
from qprune.engine.searches.cascade import pool
from qprune.engine.spec.methods import METHODS
from qprune.engine.spec.metrics import METRICS
from qprune.errors import InputError
from tests import twins
from tests.libraries import make_library
from tests.runs import apply, finished, names, q_entries, resolved

VARIANTS = {
    "auto": {"method": "auto", "estimate": False},
    "auto convex": {"method": "auto", "estimate": False, "params": {"combiner": "convex"}},
    "cascade": {"method": "cascade", "estimate": False, "params": {"episodes": 3}},
    "eprl": {"method": "eprl", "params": {"episodes": 25}},
    "eprl mean": {"method": "eprl", "params": {"episodes": 25, "combiner": "weighted_mean"}},
    "eprl logistic": {"method": "eprl", "params": {"episodes": 8, "combiner": "logistic"}},
    "lattice": {"method": "lattice"},
    "lattice backtrack": {
        "method": "lattice",
        "params": {"strategy": "backtrack", "exploration": "cosine", "epsilon": 0.4, "steps": 50},
    },
    "lattice greedy": {
        "method": "lattice",
        "params": {"strategy": "greedy", "combiner": "mean", "patience": None, "steps": 50},
    },
    "best_single": {"method": "best_single"},
    "all_models": {"method": "all_models"},
    "all_models weighted": {"method": "all_models", "params": {"combiner": "weighted_mean"}},
    "stacking": {"method": "stacking"},
    "stacking l1": {"method": "stacking", "params": {"penalty": "l1"}},
    "effective_voting": {"method": "effective_voting"},
    "model_tree_stacking": {"method": "model_tree_stacking"},
    "forward_selection": {"method": "forward_selection"},
}
TASKS = ["binary", "multiclass", "regression", "quantile"]
NOT_FOR_QUANTILES = ["eprl logistic", "stacking", "stacking l1", "model_tree_stacking"]
each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
PAIRS = {
    f"{task}-{name}": (variant, task)
    for name, variant in VARIANTS.items()
    for task in TASKS
    if task != "quantile" or name not in NOT_FOR_QUANTILES
    if task in ("binary", "multiclass") or name != "cascade"
}
each_variant_and_task = pytest.mark.parametrize(("variant", "task"), PAIRS.values(), ids=PAIRS)


@pytest.fixture(autouse=True, scope="module")
def small_pool():
    """`cascade` takes a step for each subset of its pool, and a test restores it after each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "_POOL", 3)
        yield


def outcome(run, library):
    """Everything about an ended run but its times and how often it was looked at."""
    varying = {"seq": True, "elapsed": True}
    result = run.result().model_dump(exclude={"best": varying, "policy": varying})
    return result, run.progress, run.stop_reason, q_entries(run, library)


def snapshots(run):
    seen = [run.snapshot()]
    while not run.done:
        run.advance(0)
        seen.append(run.snapshot())
    return [snapshot for snapshot in seen if snapshot is not None]


@each_variant
def test_no_copy_of_the_rows_waits_for_the_garbage_collector(variant):
    """The estimate makes hundreds of them, which would multiply a job's memory."""

    def measures():
        return sum(type(thing) is Measure for thing in gc.get_objects())

    library = make_library()
    gc.freeze()
    gc.disable()
    try:
        finished(library, **variant | {"estimate": True}).result()
        assert measures() == 0
    finally:
        gc.enable()
        gc.unfreeze()


def test_every_method_is_held_to_the_promises():
    assert {variant["method"] for variant in VARIANTS.values()} == set(METHODS)


@pytest.mark.parametrize("name", NOT_FOR_QUANTILES)
def test_what_fits_a_mean_refuses_quantiles_and_names_what_does_not(name):
    with pytest.raises(InputError, match=r"cannot fit quantiles\. Use one of '(auto|mean)'"):
        resolved(make_library("quantile"), **VARIANTS[name])


@each_variant_and_task
def test_it_ends_the_same_after_resuming_from_every_checkpoint(variant, task):
    library = make_library(task)
    spec = resolved(library, **variant)
    run, last = Run(library, spec), None
    while not run.done:
        run.advance(0)
        last = run.snapshot() or last
        run = Run(library, spec, checkpoint=run.checkpoint(), last=last)
    assert outcome(run, library) == outcome(finished(library, **variant), library)


@pytest.mark.parametrize(
    ("variant", "task", "metric"),
    [
        pytest.param(variant, task, name, id=f"{name}-{pair}")
        for pair, (variant, task) in PAIRS.items()
        for name, metric in METRICS.items()
        if task in metric.tasks
    ],
)
def test_the_recipe_reproduces_the_score(variant, task, metric):
    library = make_library(task, weights=np.random.default_rng(0).exponential(size=200))
    result = finished(library, **variant, metric=metric).result()
    for point in filter(None, [result.best, result.policy, *result.front]):
        recipe = point.ensemble
        expected = twins.score(library, metric, apply(recipe, library), recipe.threshold)
        assert point.score == pytest.approx(expected, abs=1e-9)


@each_variant_and_task
def test_row_weights_have_no_unit(variant, task):
    weights = np.random.default_rng(0).exponential(size=200)
    one, other = (
        finished(make_library(task, weights=weights * unit), **variant).result().best
        for unit in (1 / 256, 1024)
    )
    assert names(one.ensemble) == names(other.ensemble)
    assert one.score == pytest.approx(other.score)


@each_variant
@pytest.mark.parametrize("metric", ["accuracy", "f1", "log_loss"])
def test_the_best_single_model_can_be_picked_and_beats_no_point_of_its_size(variant, metric):
    library = make_library(seed=3)
    result = finished(library, **variant, metric=metric).result()
    single, recipe = result.baselines.best_single, result.recipe("best_single")
    own = library.predictions[library.models.index(single.model)]
    assert np.array_equal(apply(recipe, library), own)
    assert twins.score(library, metric, own, recipe.threshold) == pytest.approx(single.score)
    for baseline in (single, result.baselines.all_models):
        # The front of `cascade` is by cost, and the baselines take no place on it.
        by_size = (point for point in result.front if point.id.startswith(("size-", "cost-")))
        for point in (point for point in by_size if point.size == baseline.size):
            assert METRICS[metric].gain(point.score, baseline.score) > -1e-9


@pytest.mark.parametrize("method", [name for name, row in METHODS.items() if not row.learns])
class TestBaseline:
    library = make_library("multiclass")

    def test_it_sends_only_its_answer_and_learns_nothing(self, method):
        run = Run(self.library, resolved(self.library, method=method))
        assert run.snapshot() is None
        assert snapshots(run) == [run.result().best]
        assert (run.stop_reason, run.result().policy) == ("converged", None)
        assert q_entries(run, self.library) == []

    def test_a_time_limit_before_its_answer_still_gives_an_ensemble(self, method):
        run = finished(self.library, method=method, time_limit=1e-9)
        assert run.progress.steps == 1
        assert run.stop_reason == ("converged" if method == "all_models" else "time_limit")
        result = run.result()
        assert result.best.score <= result.baselines.best_single.score + 1e-9


@each_variant
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_it_takes_hard_labels(variant, task):
    library = make_library(task, values="labels")
    p = library.predictions
    votes = p > 0.5 if task == "binary" else np.eye(3)[p.argmax(2)]
    library = replace(library, predictions=votes.astype(np.float32))
    result = finished(library, **variant, metric="accuracy").result()
    assert result.best.score >= result.baselines.best_single.score - 1e-9


MODELS = st.sampled_from([f"m{m}" for m in range(6)])
REQUIRES = {"m5": ("m4", "m0"), "m4": ("m1",)}
NEEDS = {"m5": {"m4", "m0", "m1"}, "m4": {"m1"}}


@each_variant
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    task=st.sampled_from(TASKS),
    stacked=st.booleans(),
    costs=st.dictionaries(MODELS, st.sampled_from([0, 0.1, 0.2, 2.5])),
    limits=st.fixed_dictionaries(
        {},
        optional={
            "max_members": st.integers(1, 5),
            "max_cost": st.sampled_from([0.3, 1, 2.2, 4]),
            "candidates": st.lists(MODELS, min_size=3),
            "include": st.lists(MODELS, max_size=2),
            "exclude": st.lists(MODELS, max_size=2),
        },
    ),
)
def test_no_snapshot_breaks_a_limit(variant, task, stacked, costs, limits):
    library = make_library(task, rows=60, costs=costs, requires=REQUIRES if stacked else {})
    try:
        run = Run(library, resolved(library, **variant, **limits))
    except InputError:
        reject()
    seen, result = snapshots(run), run.result()
    assert [snapshot.seq for snapshot in seen] == list(range(1, len(seen) + 1))
    assert sorted(seen, key=lambda snapshot: snapshot.objective) == seen
    assert result.best == seen[-1]
    include = set(limits.get("include", []))
    for point in filter(None, [*seen, result.policy, *result.front]):
        recipe, members = point.ensemble, set(names(point.ensemble))
        running = members.union(*(NEEDS.get(name, ()) for name in members if stacked))
        assert running == members | set(recipe.requires)
        assert recipe.size == len(running) <= limits.get("max_members", 6)
        ran = recipe.members_run(library.columns)
        ways = [set(np.array(names(recipe))[row]) for row in np.unique(ran, axis=0)]
        ways = [way.union(*(NEEDS.get(name, ()) for name in way if stacked)) for way in ways]
        of_ways = [sum(costs.get(name, 1) for name in way) for way in ways]
        counts = np.unique(ran, axis=0, return_counts=True)[1]
        assert recipe.cost == pytest.approx(np.average(of_ways, weights=counts))
        assert all(include <= way for way in ways)
        assert recipe.cost <= limits.get("max_cost", np.inf)
        assert include <= members <= include | set(limits.get("candidates", library.models))
        assert running.isdisjoint(limits.get("exclude", []))


def degenerate(task, kind):
    library = make_library(task, models=1 if kind == "one model" else 4, rows=60)
    p = library.predictions.copy()
    if kind == "constant":
        p[:] = p[:, :1]
    elif kind == "identical":
        p[:] = p[0]
    elif kind == "perfect":
        p[2].T[:] = np.eye(3)[library.labels].T if task == "multiclass" else library.labels
    return replace(library, predictions=p)


@each_variant_and_task
@pytest.mark.parametrize("kind", ["constant", "identical", "one model", "perfect"])
def test_a_degenerate_library_gives_a_sensible_ensemble(variant, task, kind):
    library = degenerate(task, kind)
    metric = {"regression": "r2", "quantile": "pinball"}.get(task, "accuracy")
    result = finished(library, **variant, metric=metric).result()
    assert np.isfinite([result.best.score, result.best.objective]).all()
    assert np.isfinite(apply(result.best.ensemble, library)).all()
    if kind == "perfect":
        if variant["method"] != "all_models":  # which cannot leave the others out
            assert METRICS[metric].loss(result.best.score) == pytest.approx(0, abs=0.01)
        assert "m2" in names(result.best.ensemble)
    if kind == "one model" and variant["method"] == "model_tree_stacking":
        # On 60 rows a weak model does not earn its parameters, and pruning leaves a constant.
        assert result.best.score >= Measure(library, metric).empty_score - 1e-9
    elif kind in ("identical", "one model"):
        # Recalibrating a lone model may move one row across a boundary between classes.
        slack = 1 / library.rows if (kind, task) == ("one model", "multiclass") else 0
        gain = METRICS[metric].gain(result.best.score, result.baselines.best_single.score)
        assert gain > -slack - 1e-9
