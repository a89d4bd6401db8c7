from dataclasses import replace

import numpy as np
import pytest

from tests import twins
from tests.libraries import make_library
from tests.runs import finished


def test_each_model_has_its_own_reason():
    library = make_library(
        "regression",
        9,
        1000,
        costs={"m4": 100},
        requires={"m1": ("m8",)},
        withheld=frozenset(["m6"]),
    )
    noise = np.random.default_rng(1).normal(size=(9, 1000))
    noise[2], noise[3], noise[7], noise[8] = (
        1.05 * noise[0],
        9 * noise[0],
        noise[0] + noise[1],
        5 * noise[1],
    )
    noise[7] *= 0.75
    library.predictions[:] = library.labels + noise
    result = finished(library, max_cost=10, exclude=["m5"], include=["m0"], estimate=False).result()
    expected = [
        "Without it, rmse goes from",
        "Without it, rmse goes from",
        "A near-copy of the member m0",
        "Too weak",
        "Too costly",
        "Excluded by `exclude`",
        "Excluded: it is an ensemble or stacked model",
        "Adds too little",
        "Not a member, but it must run",
    ]
    assert [
        m.reason[: len(text)] for m, text in zip(result.models, expected, strict=True)
    ] == expected
    assert [m.selected for m in result.models] == [True] * 2 + [False] * 7
    own = [twins.score(library, "rmse", twins.mean(library, [m])) for m in range(9)]
    assert [m.score for m in result.models] == pytest.approx(own)


def test_what_a_member_adds_is_the_score_without_it():
    library = make_library("regression", 2)
    result = finished(library, method="eprl", include=["m0", "m1"]).result()
    assert f"to {result.models[1].score:.4g}." in result.models[0].reason


def equals(**fields):
    """Four models that would each improve the others."""
    library = make_library("regression", 4, 300, **fields)
    noise = np.random.default_rng(1).normal(size=(4, 300))
    return replace(library, predictions=library.labels + noise)


@pytest.mark.parametrize("spec", [{"method": "best_single"}, {"time_limit": 1e-9}])
def test_a_model_that_was_never_weighed_is_not_said_to_add_too_little(spec):
    texts = sorted(model.reason for model in finished(equals(), **spec).result().models)
    assert all(text.startswith("Not chosen") for text in texts[:3])
    assert texts[3] == "The only member."


def test_a_search_that_was_stopped_claims_no_final_answer():
    text = finished(equals(), time_limit=1e-9).result().conclusion
    assert text.startswith("The search was stopped early")
    assert "alone is the answer" not in text
    assert text.endswith("There is no estimate: time ran out.")


def test_a_stacked_model_is_not_one_model_alone():
    result = finished(equals(requires={"m0": ("m1", "m2")}), candidates=["m0"]).result()
    assert result.conclusion.startswith("The ensemble runs 3 of the 4 models.")


def test_rows_without_weight_do_not_make_a_near_copy():
    library = equals(weights=np.r_[np.zeros(10), np.ones(290)])
    library.predictions[:, :10] = 1e4
    result = finished(library, max_members=1, estimate=False).result()
    assert sum(model.reason.startswith("No room") for model in result.models) == 3
