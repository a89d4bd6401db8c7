from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.library import Library
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import to_json
from qprune.engine.run import Run
from qprune.engine.searches.cascade import regret
from qprune.errors import InputError
from tests.cascades import make_cascade
from tests.libraries import make_library
from tests.runs import apply, findings_of, finish, finished, names, q_entries, resolved

SPEC = {"method": "cascade", "metric": "accuracy", "estimate": False}


def tiers(rows=2000, seed=0, **fields):
    """Calibrated models that see the more of the signal, the more they cost."""
    random = np.random.default_rng(seed)
    parts = random.normal(size=(3, rows)) * [[5], [2], [1.5]]
    p = 1 / (1 + np.exp(-parts.cumsum(0) * [[0.55], [0.75], [1]]))
    labels = (random.random(rows) < p[-1]).astype(np.int64)
    costs = {"small": 1.0, "medium": 10.0, "large": 20.0}
    fields = {"costs": costs, **fields}
    return Library("binary", tuple(costs), ("no", "yes"), p, labels, "probabilities", **fields)


def answer(library, **spec):
    return finished(library, **SPEC | spec).result().best.ensemble


def errors(recipe, library):
    return np.mean(recipe.decisions(apply(recipe, library)) != library.labels)


def mean_cost(recipe, library):
    return (recipe.members_run(library.columns) @ [library.costs[m] for m in names(recipe)]).mean()


@pytest.fixture(scope="module")
def new_rows():
    return tiers(20_000, seed=9)


@pytest.fixture(scope="module")
def deployed():
    return answer(tiers(), max_cost=7)


def test_it_beats_the_fixed_subset_on_new_rows_and_keeps_the_budget_there(deployed, new_rows):
    fixed = answer(tiers(), method="auto", max_cost=7)
    assert errors(deployed, new_rows) < 0.92 * errors(fixed, new_rows)
    assert mean_cost(deployed, new_rows) <= 7 < deployed.worst_cost
    assert "large" in names(deployed)  # which no fixed subset can afford


def test_the_recipe_states_what_it_does_and_can_be_saved(deployed, tmp_path):
    ran = deployed.members_run(tiers().columns)
    assert [member.share for member in deployed.members] == pytest.approx(ran.mean(0))
    assert deployed.cost == pytest.approx(mean_cost(deployed, tiers()))
    assert (deployed.combiner, deployed.format) == ("cascade", 4)
    (tmp_path / "recipe.json").write_text(to_json(deployed))
    assert Recipe.load(tmp_path / "recipe.json") == deployed


@pytest.mark.parametrize(("costs", "share"), [({"medium": 5, "large": 20}, 0.9), ({}, 1)])
def test_without_a_budget_it_is_as_good_as_auto_and_no_dearer(costs, share, new_rows):
    library = tiers(costs=costs)
    ours, auto = answer(library), answer(library, method="auto")
    assert errors(ours, new_rows) < 1.02 * errors(auto, new_rows)
    assert ours.cost <= share * auto.cost


def test_the_doubt_is_about_the_decision_at_the_operating_point(new_rows):
    recipe = answer(tiers(), max_cost=7, operating_point={"error_costs": {"yes": {"no": 19}}})
    assert recipe.doubt_peak == recipe.threshold == pytest.approx(0.05)
    goes_on, first = recipe.members_run(new_rows.columns)[:, 1:].any(1), new_rows.predictions[0]
    assert goes_on[abs(first - 0.05) < 0.01].all()
    assert not goes_on[first > 0.9].any()


def test_error_costs_between_many_classes_keep_the_cascades_format():
    point = {"error_costs": {"c0": {"c1": 9}}}
    recipe = answer(make_library("multiclass", models=3), operating_point=point)
    assert (recipe.format, recipe.error_costs[0][1]) == (4, 9)


def test_a_stacked_model_pays_for_the_inputs_that_have_not_run():
    library = tiers(requires={"large": ("medium",)})
    recipe = answer(library, max_cost=12)
    ran = dict(zip(names(recipe), recipe.members_run(library.columns).T, strict=True))
    medium = ran["large"] | ran.get("medium", False)
    assert recipe.cost == pytest.approx(np.mean(ran["small"] + 10 * medium + 20 * ran["large"]))
    assert recipe.members[names(recipe).index("large")].requires == ("medium",)


def test_a_share_counts_the_rows_on_which_a_stacked_model_reads_that_member():
    library = make_library("binary", models=3)
    a, b, c = library.models
    library = replace(library, requires={c: (b,)})
    table = make_cascade("binary", library.models, classes=library.classes)
    recipe = answer(library, max_cost=3, incumbent=table, params={"switch_price": 1e6})
    ran = recipe.ran(library.columns)
    shares = [np.mean([model in row for row in ran]) for model in (a, b, c)]
    assert [member.share for member in recipe.members] == pytest.approx(shares)
    assert shares[1] > recipe.members_run(library.columns)[:, 1].mean()


def test_a_policy_that_is_learned_from_a_sample_states_its_cost_on_all_rows(monkeypatch, new_rows):
    monkeypatch.setattr(regret, "_MOST_ROWS", 1500)
    recipe = answer(new_rows, max_cost=7)
    assert recipe.cost == pytest.approx(mean_cost(recipe, new_rows))
    assert recipe.cost <= 7 < recipe.worst_cost


def test_rows_that_grow_harder_bring_a_warning_about_the_budget():
    library, asked = tiers(), SPEC | {"estimate": True, "max_cost": 7}
    easiest_first = np.argsort(-abs(library.predictions[0] - 0.5))
    for rows, warns in (np.arange(library.rows), False), (easiest_first, True):
        timed = replace(library.take(rows), times=np.arange(library.rows))
        result = finished(timed, **asked).result()
        assert (("cost", [], False) in findings_of(result)) == warns


def test_the_regret_of_a_ranking_is_the_expected_rise_in_misordered_pairs():
    target = np.random.default_rng(0).random(50)
    moved = np.append(0.97, target[1:])

    def misordered(scores):
        return (np.outer(target, 1 - target) * (scores[:, None] < scores)).sum()

    regrets = regret._Ranking(target, np.ones(50)).regrets(moved)
    assert regrets.mean() == pytest.approx(misordered(moved) / misordered(target) - 1)


def test_the_q_table_holds_the_recipes_rules(deployed):
    entries = q_entries(finished(tiers(), **SPEC, max_cost=7), tiers())
    for stage in deployed.stages:
        own = [entry for entry in entries if set(entry.members) == set(stage.after)]
        rules = stage.rules
        if stage is deployed.stages[0]:  # the budget says which rows stop here
            own, rules = [entry for entry in own if entry.model], rules[1:]
        for rule in rules:
            in_bin = [entry for entry in own if entry.doubt[1] == rule.doubt]
            assert max(in_bin, key=lambda entry: entry.value).model == rule.run


@pytest.mark.parametrize("task", ["regression", "quantile"])
def test_a_task_without_classes_is_refused(task):
    with pytest.raises(InputError, match=f"needs classes, and a {task} task has none"):
        resolved(make_library(task), method="cascade")


def test_a_cancel_at_any_step_gives_an_answer_within_the_budget():
    library = tiers(300)
    spec = resolved(library, **SPEC | {"estimate": True}, max_cost=7)
    for steps in (0, 5, 15, 25, 40, 80):
        run = Run(library, spec)
        for _ in range(steps):
            run.advance(0)
        run.cancel()
        result = run.result()
        assert result.best.ensemble.cost <= 7
        assert [point.ensemble for point in result.front] == [result.best.ensemble]


def test_a_continued_job_ends_as_one_long_job():
    library = tiers()
    short = resolved(library, **SPEC, max_cost=7, params={"episodes": 2})
    spec = short.model_copy(update={"params": short.params | {"episodes": 8}})
    run = finish(
        Run(library, spec, checkpoint=finish(Run(library, short)).checkpoint(), continues=True)
    )
    assert run.result().best.ensemble == answer(library, max_cost=7)


def test_the_front_has_held_out_figures_also_after_resuming():
    library, asked = tiers(), SPEC | {"estimate": True, "max_cost": 7}
    result = finished(library, **asked).result()
    (own,) = (point for point in result.front if point.ensemble == result.best.ensemble)
    assert own.held_out_score == result.estimate.score
    assert own.held_out_cost == pytest.approx(own.cost, rel=0.25)
    fixed = [point for point in result.front if point.id.startswith("fixed-")]
    assert [point.held_out_cost for point in fixed] == [point.cost for point in fixed]
    assert 0.75 < max(point.held_out_score for point in fixed) < own.held_out_score
    assert "The best fixed subset within `max_cost` has accuracy" in result.conclusion
    assert "runs on 100% of the rows" in result.models[0].reason

    spec = resolved(library, **asked)
    run = Run(library, spec)
    while not run.done:
        for _ in range(25):
            run.advance(0)
        run = Run(library, spec, checkpoint=run.checkpoint())
    assert run.result().front == result.front


def test_a_points_held_out_score_is_that_of_its_own_members():
    library = make_library(models=8, rows=600)
    result = finished(library, method="cascade", max_cost=3).result()
    fixed = (point for point in result.front if not point.ensemble.stages)
    others = [point for point in fixed if point.ensemble != result.best.ensemble]
    assert len(others) > 2
    for point in others:
        if point.ensemble == result.baselines.best_single.ensemble:
            assert point.held_out_score == pytest.approx(point.score)
        else:
            own = names(point.ensemble)
            alone = finished(library, include=own, candidates=own).result()
            assert point.held_out_score == pytest.approx(alone.estimate.score, rel=1e-4)


def test_a_cascade_that_is_not_the_answer_has_no_held_out_figures():
    result = finished(tiers(), method="cascade", max_cost=12).result()
    others = [p for p in result.front if p.ensemble.stages and p.ensemble != result.best.ensemble]
    assert {(point.held_out_score, point.held_out_cost) for point in others} == {(None, None)}


def test_the_conclusion_says_when_a_fixed_subset_does_as_well():
    result = finished(tiers(), **SPEC, max_members=1).result()
    assert "a fixed subset does as well: `pick=fixed-" in result.conclusion
    result = finished(tiers(), **SPEC, max_cost=30).result()
    assert "fixed subset does as well" in result.conclusion


def test_the_best_single_model_is_among_the_fixed_subsets_that_it_is_compared_with():
    library = tiers(costs={})
    timid = 0.5 + (library.labels - 0.5) / 100  # always right, and of no use for the log loss
    library = replace(library, predictions=np.array([*library.predictions[:2], timid]))
    result = finished(library, **SPEC, max_cost=1.5).result()
    (single,) = (p for p in result.front if p.ensemble == result.baselines.best_single.ensemble)
    assert (single.id.startswith("fixed-"), single.score) == (True, 1)
    assert "fixed subset does as well" in result.conclusion


class TestDeployedCascade:
    def test_it_is_kept_next_week_with_its_cost_measured_afresh(self, deployed):
        library = tiers(costs={"small": 1.1, "medium": 10, "large": 20})
        result = finished(library, **SPEC, max_cost=7, incumbent=deployed).result()
        assert (result.decision.action, result.best.ensemble.stages) == ("keep", deployed.stages)
        assert result.best.ensemble.cost == pytest.approx(mean_cost(deployed, library))

    def test_a_kept_one_has_its_own_held_out_cost(self, deployed):
        library = tiers(seed=1)
        asked = SPEC | {"estimate": True, "params": {"switch_price": 0.5}}
        result = finished(library, **asked, max_cost=12, incumbent=deployed).result()
        assert result.decision.action == "keep"
        (own,) = (point for point in result.front if point.ensemble == result.best.ensemble)
        assert own.held_out_cost == pytest.approx(mean_cost(deployed, library))

    def test_it_goes_when_its_mean_cost_is_over_the_budget(self, deployed):
        result = finished(tiers(), **SPEC, max_cost=3, incumbent=deployed).result()
        assert "cannot stay: it costs" in result.decision.reason
        assert result.best.ensemble.cost <= 3

    @pytest.mark.parametrize("method", ["auto", "forward_selection"])
    def test_other_methods_hold_all_of_its_models_to_the_budget(self, deployed, method):
        result = finished(tiers(), method=method, max_cost=7, incumbent=deployed).result()
        assert "models that together cost" in result.decision.reason
        assert result.best.ensemble.stages is None

    @pytest.mark.parametrize("method", ["auto", "cascade"])
    def test_it_can_be_the_baseline_and_the_incumbent(self, deployed, method):
        library = tiers(400, seed=1)
        spec = {"baseline": deployed, "incumbent": deployed, "refit_baseline": method == "auto"}
        result = finished(library, method=method, metric="accuracy", **spec).result()
        assert result.estimate.baseline_score == pytest.approx(
            1 - errors(deployed, library), abs=0.03 if method == "auto" else 1e-9
        )

    def test_new_error_costs_alone_are_not_called_a_better_cascade(self):
        library = make_library("multiclass", models=3)
        point = {"error_costs": {"c0": {"c1": 2}}}
        spec = {"incumbent": answer(library), "params": {"switch_price": 1e6}}
        decision = finished(library, **SPEC, **spec, operating_point=point).result().decision
        assert "the rule for decisions has changed" in decision.reason

    def test_it_replaces_a_fixed_subset_that_it_beats(self, deployed):
        fixed = answer(tiers(), method="auto", max_cost=7)
        result = finished(tiers(), **SPEC, max_cost=7, incumbent=fixed).result()
        assert result.best.ensemble == deployed
        assert "The new cascade improves" in result.decision.reason


@pytest.mark.parametrize("budget", [1.8, 2.5, 3.3, 4.5])
def test_a_tight_budget_is_spent_and_kept(budget, new_rows):
    recipe = answer(tiers(4000), max_cost=budget)
    assert 0.92 * budget < recipe.cost < budget
    assert mean_cost(recipe, new_rows) < 1.02 * budget


@pytest.mark.parametrize("budget", [1.1, 1.2, 1.5])
def test_spending_the_budget_keeps_to_max_members(budget):
    result = finished(tiers(costs={}), **SPEC, max_cost=budget, max_members=2).result()
    assert max(point.size for point in result.front) <= 2


def test_with_times_the_budget_is_spent_only_if_that_pays_on_the_newest_rows():
    steady = tiers(4000, times=np.arange(4000) // 100)
    labels = steady.labels.copy()
    labels[3300:] = steady.predictions[0, 3300:] > 0.5  # the small model has become enough
    faded = replace(steady, labels=labels)
    spent = [answer(own, max_cost=2.5).cost for own in (steady, replace(faded, times=None))]
    assert answer(faded, max_cost=2.5).cost < 0.92 * 2.5 < min(spent)
