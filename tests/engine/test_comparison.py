import numpy as np
import pytest

from qprune.engine.arrays import OneHot
from qprune.engine.library import Library
from qprune.engine.summary import summarise


def test_skipping_hard_rows_earns_nothing():
    rng = np.random.default_rng(0)
    labels, hard = rng.normal(size=2000), np.arange(2000) % 2 == 0
    noise = rng.normal(size=(4, 2000)) * np.where(hard, 5, 1) * np.c_[[1, 1.2, 1.5, 1.3]]
    predictions = labels + noise
    predictions[2, hard] = np.nan
    predictions[3, 3:], predictions[3, :3] = np.nan, labels[:3] + 0.7 * noise[0, :3]
    summary = summarise(Library("regression", tuple("abcd"), (), predictions, labels))
    a, b, skips, lucky = summary.models
    assert summary.has_gaps
    assert (a.share, skips.share) == (1, 0.5)
    assert skips.scores["rmse"] == pytest.approx(1.5, rel=0.05)
    assert a.comparable_loss == pytest.approx(a.scores["rmse"], rel=0.02)
    assert a.comparable_loss < lucky.comparable_loss
    assert a.comparable_loss < b.comparable_loss < skips.comparable_loss


def test_a_gap_in_hard_labels_is_no_wrong_answer():
    codes = OneHot(np.array([[0, 1, 2, 0], [0, 3, 2, 3]]), 3)
    library = Library(
        "multiclass", ("a", "b"), tuple("xyz"), codes, np.array([0, 1, 2, 2]), "labels"
    )
    assert [m.scores["accuracy"] for m in summarise(library).models] == [0.75, 1]
    assert library.take(np.array([0, 2])).present is None


def test_a_few_lucky_rows_do_not_rank_a_model_first():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=400)
    predictions = labels + rng.normal(size=(4, 400))
    predictions[3, 4:], predictions[3, :4] = np.nan, labels[:4]
    summary = summarise(Library("regression", tuple("abcd"), (), predictions, labels))
    assert min(summary.models, key=lambda model: model.comparable_loss).name != "d"
