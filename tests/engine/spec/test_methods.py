import pytest

from qprune.engine.spec import Spec
from qprune.engine.spec.methods import continue_spec
from qprune.errors import InputError
from tests.libraries import make_library
from tests.runs import resolved

LIBRARY = make_library(costs={"m0": 0.5}, requires={"m5": ("m4",)})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"method": "erpl"}, "no method 'erpl'. Did you mean 'eprl'"),
        ({"method": "eprl", "params": {"epochs": 3}}, "no parameter 'epochs'.*'episodes'"),
        ({"method": "eprl", "params": {"gamma": 2}}, "`params.gamma` is 2.*less than or equal"),
        ({"metric": "auc"}, "no metric 'auc'.*'roc_auc'"),
        ({"metric": "rmse"}, "does not fit a binary task.*'accuracy'"),
        ({"include": ["m9"]}, "`include`: there is no model 'm9'"),
        ({"candidates": []}, "No model is left"),
        ({"include": ["m5"], "exclude": ["m4"]}, "needs 'm4', which `exclude` forbids"),
        ({"include": ["m5"], "max_members": 1}, "runs 2 models"),
        ({"candidates": ["m5"], "max_members": 1}, "runs 2 models"),
        ({"include": ["m1"], "max_cost": 0.9}, "costs 1.0"),
        ({"max_cost": 0.1}, r"cheapest candidate \('m0'\) costs 0.5"),
    ],
)
def test_a_spec_that_cannot_run_is_refused_with_the_fix(spec, message):
    with pytest.raises(InputError, match=message):
        resolved(LIBRARY, **spec)


def test_hard_labels_refuse_a_metric_of_probabilities():
    with pytest.raises(InputError, match="does not fit hard labels"):
        resolved(make_library(values="labels"), metric="log_loss")


def test_defaults_follow_the_task():
    spec = resolved(make_library("regression"), method="eprl")
    assert (spec.metric, spec.params["combiner"], spec.estimate) == ("rmse", "mean", False)


@pytest.mark.parametrize("change", [{"seed": 1}, {"params": {"gamma": 0.5}}, {"max_members": 2}])
def test_a_continued_job_may_not_change_the_problem(change):
    with pytest.raises(InputError, match="the job in `continue_from` had"):
        continue_spec(Spec(continue_from="job_1", **change), resolved(LIBRARY, method="eprl"))


def test_a_continued_job_inherits_all_but_the_time_limit_and_name():
    parent = resolved(LIBRARY, method="eprl", seed=4, time_limit=1, name="first")
    spec = continue_spec(Spec(continue_from="job_1"), parent)
    assert (spec.method, spec.seed, spec.time_limit, spec.name) == ("eprl", 4, None, None)
