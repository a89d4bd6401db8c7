import pytest

from qprune.api.routes.submission import continue_spec
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import summarise
from qprune.errors import InputError
from qprune.spec import Spec
from tests.libraries import make_library


def resolved(**spec):
    return Spec(**spec).resolved(summarise(make_library()))


@pytest.mark.parametrize("change", [{"seed": 1}, {"params": {"gamma": 0.5}}, {"max_members": 2}])
def test_a_continued_job_may_not_change_the_problem(change):
    with pytest.raises(InputError, match="the job in `continue_from` had"):
        continue_spec(Spec(continue_from="job_1", **change), resolved(method="eprl"))


def test_a_continued_job_inherits_all_but_the_time_limit_and_name():
    parent = resolved(method="eprl", seed=4, time_limit=1, name="first")
    spec = continue_spec(Spec(continue_from="job_1"), parent)
    assert (spec.method, spec.seed, spec.time_limit, spec.name) == ("eprl", 4, None, None)


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if not method.learns])
def test_a_baseline_method_cannot_be_continued(method):
    with pytest.raises(InputError, match="no search to resume"):
        continue_spec(Spec(continue_from="job_1"), Spec(method=method))
