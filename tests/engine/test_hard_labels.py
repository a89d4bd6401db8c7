"""Hard labels held as codes give the results of their one-hot form, without its memory."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.arrays import OneHot, as_codes
from qprune.engine.checkpoint import unpack
from qprune.engine.run import Run
from qprune.engine.searches.auto import features, votes
from qprune.engine.spec.methods import METHODS
from qprune.engine.summary import summarise
from qprune.formats.assembly.warnings import find_findings
from tests.libraries import make_hard_labels
from tests.runs import finish, finished, resolved

BUDGETS = {"episodes": 20, "steps": 20, "rounds": 5}
TIMES = {"best": {"elapsed"}, "policy": {"elapsed"}}


def one_hot(library):
    return replace(library, predictions=np.eye(len(library.classes))[library.predictions.codes])


def outcome(run):
    return run.result().model_dump(exclude=TIMES)


@pytest.mark.parametrize(
    "key",
    [
        1,
        np.s_[:0],
        np.s_[:, [4, 2]],
        np.s_[[2, 0], 1:3],
        np.s_[1, 2],
        np.s_[..., 3],
        np.s_[0, :, 1],
    ],
)
def test_codes_are_indexed_as_their_one_hot_form_is(key):
    library = make_hard_labels()
    expected = one_hot(library).predictions[key]
    np.testing.assert_array_equal(library.predictions[key], expected, strict=True)


def test_only_certain_predictions_become_codes():
    certain = np.eye(300)[[299, 0, 256]]
    assert as_codes([certain]).codes.tolist() == [[299, 0, 256]]
    for doubtful in ([[0.5, 0.5, 0]], [[1, 0.01, 0]], [[1, 1, 0], [0, 0, 0]]):
        assert as_codes([np.array(doubtful)]) is None


def specs():
    for name, method in METHODS.items():
        params = {key: n for key, n in BUDGETS.items() if key in method.params.model_fields}
        yield {"method": name, "params": params}
    yield {"params": {"combiner": "convex"}}
    yield {"metric": "mcc"}
    yield {"metric": "f1", "baseline": "m1", "max_members": 1}
    yield {"operating_point": {"error_costs": {"c0": {"c1": 9, "c2": 4}}}}
    for combiner in ("vote", "weighted_mean", "logistic"):
        yield {"method": "eprl", "params": {"combiner": combiner, "episodes": 10}}


@pytest.mark.parametrize("spec", list(specs()), ids=str)
def test_every_method_gives_the_result_of_the_one_hot_form(spec):
    library = make_hard_labels(weights=np.random.default_rng(0).uniform(0, 2, 120))
    assert outcome(finished(library, **spec)) == outcome(finished(one_hot(library), **spec))


def test_an_incumbent_and_a_baseline_recipe_fare_as_on_the_one_hot_form():
    library = make_hard_labels()
    recipe = finished(make_hard_labels(seed=1), estimate=False).result().best.ensemble
    spec = {"incumbent": recipe, "baseline": recipe}
    assert outcome(finished(library, **spec)) == outcome(finished(one_hot(library), **spec))


def test_the_summary_and_the_warnings_are_those_of_the_one_hot_form():
    library = make_hard_labels(models=6)
    codes, labels = library.predictions.codes, library.labels
    codes[0], codes[1], codes[2], codes[3] = labels, 2, (labels + 1) % 4, codes[4]
    assert len(find_findings(library)) == 4
    assert find_findings(library) == find_findings(one_hot(library))
    assert summarise(library) == summarise(one_hot(library))


@pytest.mark.parametrize("spec", [{}, {"params": {"combiner": "convex"}}], ids=str)
def test_the_sums_for_many_classes_fit_the_same_ensemble(spec, monkeypatch):
    weights = np.random.default_rng(0).integers(0, 3, 400).astype(float)
    library = make_hard_labels(rows=400, classes=20, weights=weights)
    expected = finished(one_hot(library), estimate=False, **spec).result().best
    monkeypatch.setattr(votes, "_EXPANDED_VALUES", 0)
    monkeypatch.setattr(votes, "_BLOCK_CODES", 700)
    spec = resolved(library, estimate=False, **spec)
    run = Run(library, spec)
    while run.searching:  # which also shows that every pass can stop and go on
        run.advance(0)
        run = Run(library, spec, checkpoint=run.checkpoint())
    best = finish(run).result().best
    assert len(best.ensemble.members) > 1
    steps = unpack(run.checkpoint())["search"]["journal"]["results"].values()
    assert max(np.size(result) for result in steps) <= 20**2
    assert {m.model: m.weight for m in best.ensemble.members} == pytest.approx(
        {m.model: m.weight for m in expected.ensemble.members}, abs=1e-4
    )
    assert best.ensemble.intercepts == pytest.approx(expected.ensemble.intercepts, abs=1e-4)
    assert best.objective == pytest.approx(expected.objective, rel=1e-3)


def test_a_default_job_expands_only_blocks_of_rows(monkeypatch):
    monkeypatch.setattr(votes, "_EXPANDED_VALUES", 0)
    monkeypatch.setattr(features, "_BLOCK_VALUES", 2000)
    monkeypatch.setattr("qprune.engine.arrays._BLOCK_VALUES", 2000)
    sizes, expand = [], OneHot.__getitem__

    def recording(codes, key):
        sizes.append((expanded := expand(codes, key)).size)
        return expanded

    monkeypatch.setattr(OneHot, "__getitem__", recording)
    library = make_hard_labels(models=3, rows=600, classes=30)
    run = finished(library)
    assert run.result().estimate.verdict == "better"
    assert max(sizes) < library.rows * len(library.classes) / 2
    predictions = unpack(run.checkpoint())["estimate"]["held_out"]["predictions"]
    assert [own.shape for own in predictions.values()] == [(library.rows,)] * 3
