from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import expit, logit

from qprune.engine.run import Run
from qprune.engine.run import fold_builder as part
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.auto import features, guide
from qprune.engine.searches.search import start_search
from qprune.engine.summary import summarise
from tests import twins
from tests.libraries import make_library
from tests.runs import apply, finish, finished, names, q_entries, resolved

TASKS = ["binary", "multiclass", "regression"]
COMBINERS = ["log_linear", "convex"]


def auto(library, combiner="log_linear", params=(), **spec):
    params = {"combiner": combiner, **dict(params)}
    return finished(library, params=params, estimate=False, **spec).result()


def halves(library):
    return library.take(np.arange(0, library.rows, 2)), library.take(np.arange(1, library.rows, 2))


def held_out(result, library, metric):
    return twins.score(library, metric, apply(result.best.ensemble, library))


def test_it_is_the_default_and_comes_with_an_estimate():
    spec = resolved(make_library())
    assert (spec.method, spec.metric, spec.estimate) == ("auto", "log_loss", True)


@pytest.mark.parametrize("task", TASKS)
def test_it_finds_the_exhaustive_optimum_of_its_objective(task):
    library = make_library(task, 8, 600)
    problem = Problem(library, summarise(library), resolved(library))
    search = start_search(problem, None)
    search.advance(np.inf)
    a, c, _, _ = search.guide.gains

    def worth(subset):
        root = np.linalg.cholesky(a[np.ix_(subset, subset)])
        return c[subset] @ nnls(root.T, np.linalg.solve(root, c[subset]))[0] / 2 - 0.004 * len(
            subset
        )

    optimum = max((list(s) for k in range(1, 9) for s in combinations(range(8), k)), key=worth)
    result = auto(library)
    assert sorted(names(result.best.ensemble)) == [f"m{m}" for m in optimum]
    assert result.best.objective == pytest.approx(worth(optimum))
    assert result.policy.ensemble == result.best.ensemble


def test_the_roots_best_value_is_the_best_objective_and_stopping_is_worth_nothing():
    library = make_library(models=8, rows=600)
    run = finished(library, estimate=False)
    entries = q_entries(run, library)
    assert max(e.value for e in entries if not e.members) == pytest.approx(
        run.result().best.objective
    )
    assert [e.value for e in entries if e.action == "stop"] == [0] * run.progress.states


def test_learning_beats_one_greedy_pass_under_a_cost_limit():
    library = make_library("regression", 5, 1000, costs={"m0": 4})
    noise = np.random.default_rng(1).normal(size=(5, 1000)) * np.c_[[0.8, 1, 1, 1, 1]]
    library = replace(library, predictions=library.labels + noise)
    greedy, learned = (auto(library, params={"episodes": n}, max_cost=4).best for n in (1, 300))
    assert (names(greedy.ensemble), learned.ensemble.size) == (["m0"], 4)
    assert learned.score < 0.7 * greedy.score


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("task", TASKS)
def test_it_beats_the_best_single_model_on_new_rows(task, combiner):
    seen, new = halves(make_library(task, 30, 4000))
    metric = "rmse" if task == "regression" else "log_loss"
    result = auto(seen, combiner)
    singles = [twins.score(new, metric, twins.mean(new, [m])) for m in range(30)]
    assert held_out(result, new, metric) < min(singles)
    assert result.best.ensemble.size < 15


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("rows", [60, 500, 3000])
def test_a_model_that_is_far_ahead_is_not_diluted(combiner, rows):
    ratios = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        labels = random.integers(0, 2, rows + 5000)
        skill = np.c_[[3.5, *[1.2] * 9]]
        p = expit(skill * (skill * (labels - 0.5) + random.normal(size=(10, len(labels)))))
        library = make_library(models=10, rows=len(labels), predictions=p, labels=labels)
        seen, new = library.take(np.arange(rows)), library.take(np.arange(rows, library.rows))
        best = twins.score(new, "log_loss", new.predictions[0])
        ratios.append(held_out(auto(seen, combiner), new, "log_loss") / best)
    assert np.median(ratios) < 1.05


def test_convex_weights_are_a_plain_average():
    library = make_library("multiclass", 10, 600)
    recipe = auto(library, "convex").best.ensemble
    weights = [member.weight for member in recipe.members]
    members = [library.models.index(name) for name in names(recipe)]
    assert sum(weights) == pytest.approx(1)
    assert apply(recipe, library) == pytest.approx(twins.mean(library, members, weights))


@pytest.mark.parametrize("task", TASKS)
def test_a_row_without_weight_counts_for_nothing(task):
    library = make_library(task, 8, 800)
    weighted = auto(replace(library, weights=np.arange(1, 801) % 2 * 7.0)).best
    halved = auto(halves(library)[0]).best
    assert names(weighted.ensemble) == names(halved.ensemble)
    assert weighted.score == pytest.approx(halved.score, rel=1e-4)


def test_a_library_too_large_to_keep_converted_resumes_mid_pass(monkeypatch):
    library = make_library("multiclass", 12, 300)
    expected = auto(library).best
    monkeypatch.setattr(features, "_BLOCK_VALUES", 3000)
    monkeypatch.setattr(features, "_KEPT_BYTES", 0)
    monkeypatch.setattr(features, "_KEPT_BYTES_A_VALUE", 0)
    spec = resolved(library, estimate=False)
    run = Run(library, spec)
    while not run.done:
        run.advance(0)
        run = Run(library, spec, checkpoint=run.checkpoint())
    assert run.result().best.ensemble == finish(Run(library, spec)).result().best.ensemble
    assert run.result().best.score == pytest.approx(expected.score, rel=1e-4)


def test_the_shortlist_keeps_the_cheap_and_the_strong(monkeypatch):
    library = make_library(models=60, rows=2000, costs={f"m{m}": 1 + m % 10 for m in range(60)})
    expected = [auto(library, **limit).best.score for limit in ({}, {"max_cost": 5})]
    monkeypatch.setattr(guide.LogLinear, "shortlist_size", 20)
    scores = [auto(library, **limit).best.score for limit in ({}, {"max_cost": 5})]
    assert scores == pytest.approx(expected, rel=0.003)


def test_of_two_equal_models_it_takes_the_cheaper():
    library = make_library(models=2, rows=1000, costs={"m0": 50})
    library.predictions[1] = library.predictions[0]
    assert names(auto(library).best.ensemble) == ["m1"]


def test_the_first_snapshot_stands_if_no_model_earns_its_price():
    best = auto(make_library(), params={"price": 10}).best
    assert (best.seq, best.objective, best.ensemble.size) == (1, 0, 1)


def test_an_include_set_is_fitted_even_if_nothing_joins():
    library = make_library(rows=1000)
    run = Run(library, resolved(library, include=["m0", "m1"], max_members=2, estimate=False))
    first, last = run.snapshot(), finish(run).snapshot()
    assert last.objective == first.objective == 0
    assert last.score < first.score


def test_ranking_survives_the_clip_with_one_positive_in_two_thousand():
    random = np.random.default_rng(0)
    signal = random.normal(size=80_000) - 8.1
    labels = (random.random(80_000) < expit(signal)).astype(int)
    p = expit(signal + 0.5 * random.normal(size=(4, 80_000)))
    library = make_library(models=4, rows=80_000, predictions=p, labels=labels)
    result = auto(library, metric="roc_auc")
    assert labels.mean() < 0.0007
    assert result.best.score > result.baselines.best_single.score - 0.02 > 0.7


def test_it_corrects_models_that_were_trained_on_balanced_data():
    random = np.random.default_rng(0)
    signal = 1.5 * random.normal(size=4000)
    labels = (random.random(4000) < expit(signal - 3.5)).astype(int)
    p = expit(signal + 0.5 * random.normal(size=(5, 4000)))
    library = make_library(models=5, rows=4000, predictions=p, labels=labels)
    recipe = auto(library).best.ensemble
    assert apply(recipe, library).mean() == pytest.approx(labels.mean(), rel=0.1)
    assert recipe.intercepts[0] == pytest.approx(logit(labels.mean()) - 0.8, abs=0.5)


def test_a_hundred_classes():
    seen, new = halves(make_library("multiclass", 8, 2000, classes=100, decimals=5))
    singles = [twins.score(new, "log_loss", twins.mean(new, [m])) for m in range(8)]
    assert held_out(auto(seen), new, "log_loss") < min(singles)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_hard_labels_that_always_say_one_class_are_left_out(task, combiner):
    library = make_library(task, 8, 1000, values="labels")
    p = library.predictions
    p[:] = p > 0.5 if task == "binary" else np.eye(3)[p.argmax(2)]
    p[:3] = 0 if task == "binary" else np.eye(3)[0]
    result = auto(library, combiner)
    assert result.best.score > result.baselines.best_single.score - 0.01
    assert not {"m0", "m1", "m2"} & set(names(result.best.ensemble))


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("rows", [30, 1000])
def test_identical_models_give_one_member_and_a_perfect_model_stands_alone(task, combiner, rows):
    library = make_library(task, 5, rows)
    copies = replace(library, predictions=library.predictions[[0] * 5])
    assert auto(copies, combiner).best.ensemble.size == 1
    library.predictions[3] = np.eye(3)[library.labels] if task == "multiclass" else library.labels
    assert names(auto(library, combiner).best.ensemble) == ["m3"]


@pytest.mark.parametrize("combiner", COMBINERS)
def test_regression_does_not_depend_on_the_unit_or_the_origin(combiner):
    library = make_library("regression", 8, 600)
    p, expected = library.predictions.astype(float), auto(library, combiner).best
    for scale, origin in (1e12, 0), (1, 1e12), (1e-12, 0):
        moved = replace(
            library, predictions=p * scale + origin, labels=library.labels * scale + origin
        )
        best = auto(moved, combiner).best
        assert names(best.ensemble) == names(expected.ensemble)
        assert best.score == pytest.approx(expected.score * scale, rel=1e-3)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("wild", [1e12, 1e60])
def test_a_regression_model_with_huge_values_changes_nothing(combiner, wild):
    library = make_library("regression", 8, 600)
    p = library.predictions.astype(float)
    p[7] = wild * np.random.default_rng(1).normal(size=600)
    best = auto(replace(library, predictions=p), combiner).best
    assert best.score == pytest.approx(auto(library, combiner, exclude=["m7"]).best.score, rel=0.01)


def test_a_member_that_goes_wild_on_new_rows_is_held_near_the_others():
    seen, new = halves(make_library("regression", 8, 2000))
    result = auto(seen)
    calm = held_out(result, new, "rmse")
    new.predictions[seen.models.index(names(result.best.ensemble)[0]), :3] = 1e6
    assert held_out(result, new, "rmse") < 1.2 * calm


def test_mae_is_not_pulled_by_outliers():
    library = make_library("regression", 6, 2000)
    clean = library.labels.copy()
    library.labels[::5] += 10
    robust, plain = (auto(library, metric=metric).best.ensemble for metric in ("mae", "rmse"))
    assert np.mean(apply(robust, library) - clean) < 0.5
    assert np.mean(apply(plain, library) - clean) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("first", [1, 150, 180])
def test_a_job_that_continues_another_ends_as_one_long_job(first):
    library = make_library(models=20, rows=600)
    short = finished(library, params={"episodes": first, "price": 0.001}, estimate=False)
    spec = resolved(library, params={"episodes": 350, "price": 0.001}, estimate=False)
    continued = finish(Run(library, spec, checkpoint=short.checkpoint()))
    whole = finish(Run(library, spec))
    assert continued.progress == whole.progress
    assert q_entries(continued, library) == q_entries(whole, library)


def test_a_full_table_ends_the_search():
    library = make_library(models=20, rows=600)
    run = finish(Run(library, resolved(library, estimate=False), max_states=30))
    assert (run.stop_reason, run.progress.states) == ("budget", 30)


@pytest.mark.parametrize("times", [None, np.arange(300)])
def test_threads_change_nothing_and_a_fold_can_be_made_in_pieces(times, monkeypatch):
    library = make_library("multiclass", 12, 300, times=times)
    monkeypatch.setattr(features, "_BLOCK_VALUES", 3000)
    spec = resolved(library)
    expected = finish(Run(library, spec)).result()
    monkeypatch.setattr(part, "_VALUES_A_STEP", 2000)
    result = finish(Run(library, spec, threads=3)).result()
    assert (result.best.ensemble, result.estimate) == (expected.best.ensemble, expected.estimate)


@pytest.mark.parametrize("task", TASKS)
def test_a_default_job_answers_when_every_model_is_inverted(task):
    library = make_library(task)
    classes = len(library.classes)
    labels = (library.labels + 1) % classes if classes else -library.labels
    result = finished(replace(library, labels=labels)).result()
    assert result.best.score <= result.baselines.best_single.score + 1e-9
    assert np.isfinite(result.estimate.score)
