from dataclasses import replace

import numpy as np
import pytest

from benchmarks.halves import finish, start
from qprune.engine.arrays import OneHot
from qprune.engine.library import Library
from qprune.engine.qtable import QTable
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import resolve
from qprune.engine.summary import summarise
from qprune.engine.tasks import TASKS
from qprune.errors import InputError

ROWS, NOISE = 400, np.linspace(0.5, 1.6, 12)
KINDS = ("regression", "quantile", "binary", "multiclass", "labels")


def make(kind="regression", absent=False, noise=NOISE, **fields):
    """Models that get worse from m0 on, with gaps where `absent` says."""
    random = np.random.default_rng(0)
    task = "multiclass" if kind == "labels" else kind
    truth = 2 * random.normal(size=(ROWS, 3))
    values = truth + np.reshape(noise, (-1, 1, 1)) * random.normal(size=(len(noise), ROWS, 3))
    labels, classes, predictions = truth[:, 0], (), values[..., 0]
    if task == "quantile":
        predictions, fields["quantiles"] = values[..., :1] + [-0.5, 0, 0.5], (0.1, 0.5, 0.9)
    elif task == "binary":
        labels, classes = (truth[:, 0] > 0).astype(int), ("a", "b")
        predictions = TASKS[task].from_link(predictions)
    elif task == "multiclass":
        labels, classes = truth.argmax(1), ("a", "b", "c")
        predictions = np.array([TASKS[task].from_link(own) for own in values])
    absent = np.broadcast_to(absent, values.shape[:2])
    if absent.mean() > 0.25:  # forecasts with usual gaps, which get the ranked list
        fields.setdefault("times", np.arange(ROWS) // 10)
    predictions = predictions.copy()
    predictions[absent] = np.nan
    if kind == "labels":
        predictions = OneHot(np.where(absent, 3, values.argmax(2)), 3)
    values = "labels" if kind == "labels" else "probabilities" if classes else None
    models = tuple(f"m{m}" for m in range(len(noise)))
    return Library(task, models, classes, predictions, labels, values, **fields)


def scattered(share=0.3):
    return np.random.default_rng(1).random((len(NOISE), ROWS)) < share


def lacking(model, rows):
    absent = np.zeros((len(NOISE), ROWS), bool)
    absent[model, rows] = True
    return absent


def names(members):
    return [member.model for member in members]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.02, 0.3])
def test_auto_answers_every_row_and_beats_a_single_model(kind, share):
    library = make(kind, scattered(share))
    result = finish(library)
    recipe = result.best.ensemble
    assert recipe.missing == "keep"
    assert recipe.stand_ins
    assert np.isfinite(recipe.combine(library.columns)).all()
    gain = result.estimate.baseline_score - result.estimate.score
    assert (-gain if kind == "labels" else gain) > 0
    assert len(result.front) > 1


@pytest.mark.parametrize("method", ["auto", "best_single", "all_models"])
def test_the_score_is_that_of_the_recipe_with_the_constant_on_unanswered_rows(method):
    library = make(absent=scattered() | (np.arange(ROWS) == 7))
    best = finish(library, method=method).best
    combined = best.ensemble.combine(library.columns)
    assert np.isnan(combined[7])
    errors = np.nan_to_num(combined, nan=library.labels.mean()) - library.labels
    assert best.score == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_skipping_hard_rows_earns_nothing():
    whole = make()
    library = make(absent=lacking(5, abs(whole.predictions[5] - whole.labels) > 0.3))
    assert summarise(library).models[5].scores["rmse"] < 0.2
    assert finish(library).baselines.best_single.model == "m0"


def test_forecasts_with_usual_gaps_get_a_ranked_list_unless_one_model_is_far_ahead():
    run = start(make(absent=scattered()))
    while not run.done:
        run.advance()
    recipe = run.result().best.ensemble
    assert (recipe.size, len(recipe.lineup), recipe.trim) == (8, 12, 2)
    assert len(QTable.from_checkpoint(run.checkpoint())) == 0
    absent = scattered() & ~lacking(0, slice(None))
    ahead = finish(make(absent=absent, noise=np.r_[0.01, NOISE[1:]])).best
    assert ahead.score < 0.02


@pytest.mark.parametrize("times", [None, np.arange(ROWS) // 10])
def test_of_two_equals_the_one_that_is_often_absent_is_worth_less(times):
    library = make(absent=lacking(0, np.arange(ROWS) % 5 < 3), times=times)
    library.predictions[1] = make().predictions[0]
    result = finish(library, max_members=1)
    assert names(result.best.ensemble.members) == ["m1"]


def test_a_late_model_is_judged_on_its_rows():
    noise = np.r_[0.1, NOISE[1:-1], 3]
    library = make(absent=lacking([0, 11], slice(300)), noise=noise)
    members = names(finish(library).best.ensemble.members)
    assert members[0] == "m0"
    assert "m11" not in members


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_stopped_model_is_not_chosen_and_forces_a_switch(share):
    incumbent = finish(make(absent=scattered(share))).best.ensemble
    assert "m0" in names(incumbent.members)
    library = make(absent=scattered(share) | lacking(0, slice(-40, None)))
    result = finish(library, incumbent=incumbent)
    assert "m0" not in names(result.best.ensemble.lineup)
    assert result.baselines.best_single.model != "m0"
    assert result.models[0].reason.startswith("Stopped")
    assert "the newest rows lack" in result.decision.reason


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_an_incumbent_that_still_serves_is_kept(share):
    library = make(absent=scattered(share))
    incumbent = finish(library).best.ensemble
    result = finish(library, incumbent=incumbent)
    assert (result.decision.action, result.best.ensemble) == ("keep", incumbent)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_every_row_keeps_the_limits(share):
    costs = {f"m{m}": 1.0 + m % 3 * 2 for m in range(len(NOISE))}
    library = make(absent=scattered(share), costs=costs)
    recipe = finish(library, max_members=3, max_cost=5).best.ensemble
    ran = recipe.members_run(library.columns)
    assert ran[:, len(recipe.members) :].any()
    assert ran.sum(1).max() <= 3
    assert (ran @ [costs[name] for name in names(recipe.lineup)]).max() <= 5


@pytest.mark.parametrize("max_cost", [None, 7])
def test_worst_cost_covers_stand_ins_that_cost_more_than_the_members(max_cost):
    costs = {f"m{m}": 1.0 if m < 4 else 4.0 for m in range(len(NOISE))}
    library = make(absent=scattered(0.3), costs=costs)
    recipe = finish(library, max_members=3, max_cost=max_cost).best.ensemble
    spent = recipe.members_run(library.columns) @ [costs[name] for name in names(recipe.lineup)]
    assert recipe.cost == sum(costs[name] for name in names(recipe.members))
    assert recipe.cost < spent.max() <= recipe.worst_cost == (max_cost or 12)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_checkpoints_and_scaled_series_change_nothing_of_a_run_with_gaps(share):
    library = make(absent=scattered(share), groups=np.arange(ROWS) % 10)
    run = start(library, scale_series=True)
    spec = resolve(Spec(scale_series=True), summarise(library))
    while not run.done:
        run.advance(0.02)
        run = Run(library, spec, checkpoint=run.checkpoint())
    result, expected = run.result(), finish(library, scale_series=True)
    assert (result.best.ensemble, result.estimate) == (expected.best.ensemble, expected.estimate)


def test_the_result_says_what_the_loss_of_each_member_costs():
    library = make()
    result = finish(library)
    for reason in result.models:
        assert (reason.score_if_down is not None) == reason.selected
    down = replace(library, predictions=make(absent=lacking(0, slice(None))).predictions)
    errors = result.best.ensemble.combine(down.columns) - library.labels
    assert result.models[0].score_if_down == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    "spec", [{"method": "eprl"}, {"method": "all_models", "params": {"combiner": "logistic"}}]
)
def test_what_needs_every_prediction_is_refused(spec):
    with pytest.raises(InputError, match="the dataset has gaps"):
        start(make(absent=scattered()), **spec)


@pytest.mark.parametrize("method", ["all_models", "eprl", "lattice"])
def test_the_median_is_a_combiner(method):
    library = make(noise=NOISE[:4])
    recipe = finish(library, method=method, params={"combiner": "median"}).best.ensemble
    expected = np.median([library.columns[name] for name in names(recipe.members)], 0)
    assert recipe.combine(library.columns) == pytest.approx(expected)


def test_no_one_wild_member_wrecks_a_quantile_ensemble():
    library = make("quantile")
    recipe = finish(library).best.ensemble
    usual = recipe.combine(library.columns)
    for name in names(recipe.members):
        wild = library.columns | {name: library.columns[name] + 1e6}
        assert abs(recipe.combine(wild) - usual).mean() < 10
