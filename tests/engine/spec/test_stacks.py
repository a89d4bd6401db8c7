import math
import sys

import numpy as np
import pytest

from qprune.engine.spec import Spec
from qprune.engine.spec.limits import Limits
from qprune.engine.summary import summarise
from qprune.errors import InputError
from tests.libraries import make_library
from tests.runs import finished, resolved


@pytest.mark.parametrize("seed", range(20))
def test_sizes_and_costs_are_those_of_the_plain_closure(seed):
    random = np.random.default_rng(seed)
    order, costs = random.permutation(25).tolist(), random.exponential(size=25)
    needs, requires = {}, {}
    for i, model in enumerate(order):
        inputs = random.permutation(order[:i])[: random.integers(4)].tolist()
        needs[model] = {model}.union(*(needs[m] for m in inputs))
        requires[f"m{model}"] = tuple(f"m{m}" for m in inputs)
    priced = {f"m{m}": cost for m, cost in enumerate(costs)}
    library = make_library(models=25, rows=10, requires=requires, costs=priced)
    limits = Limits(summarise(library), Spec(exclude=[f"m{order[3]}"]))
    assert limits.barred == {m for m in order if order[3] in needs[m]}
    members = ()
    for model in random.integers(25, size=30).tolist():
        members = (*members[: random.integers(len(members) + 2)], model)
        running = set().union(*(needs[m] for m in members))
        assert limits.running(members) == running
        assert limits.cost(members) == math.fsum(costs[list(running)])
        sizes, with_costs = limits.with_each(members)
        assert sizes == [len(running | needs[m]) for m in range(25)]
        assert with_costs == pytest.approx(
            [costs[list(running | needs[m])].sum() for m in range(25)]
        )


def chain(models):
    requires = {f"m{m}": (f"m{m - 1}",) for m in range(1, models)}
    return make_library(models=models, rows=20, requires=requires)


def calls(work):
    """How many functions the work calls: a measure that no busy machine disturbs."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    "spec",
    [
        {"method": "auto", "params": {"episodes": 2}, "max_cost": 150},
        {"method": "eprl", "params": {"episodes": 2}},
        {"method": "lattice", "params": {"steps": 3, "combiner": "mean"}, "max_members": 150},
        {"method": "all_models"},
        {"method": "effective_voting", "params": {"folds": 2}},
        {"method": "forward_selection", "params": {"rounds": 2}, "exclude": ["m190"]},
    ],
    ids=lambda spec: spec["method"],
)
def test_a_job_on_a_chain_grows_in_step_with_its_length(spec):
    short, long = chain(200), chain(800)
    finished(short, **spec).result()  # loads the kernels
    small, large = (calls(lambda: finished(each, **spec).result()) for each in (short, long))  # noqa: B023
    assert large < 5 * small


def test_a_chain_that_no_limit_fits_names_its_smallest_candidate():
    with pytest.raises(InputError, match=r"smallest candidate \('m1000'\) runs 1001 models"):
        resolved(chain(3000), max_members=5, candidates=[f"m{m}" for m in range(1000, 3000)])
