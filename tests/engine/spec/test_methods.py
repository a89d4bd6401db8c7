import pytest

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
