"""What the checks make of weeks with and without faults."""

from dataclasses import replace

import numpy as np
import pytest

from qprune.engine.arrays import OneHot, stored
from qprune.engine.batches.profiles import Profile, profile
from qprune.engine.batches.reviews import review
from qprune.engine.batches.trust import trusted
from qprune.engine.library import Library
from qprune.engine.tasks import TASKS
from qprune.formats.assembly.warnings import find_findings

KINDS = ["binary", "multiclass", "hard", "regression", "quantile"]


def week(seed, kind="binary", rows=400, models=6, noise=1.0):
    rng = np.random.default_rng(seed)
    names = tuple(f"m{m}" for m in range(models))
    if kind in ("regression", "quantile"):
        labels = rng.normal(size=rows)
        values = labels + rng.normal(size=(models, rows)) * noise / 2
        if kind == "regression":
            return Library(kind, names, (), values, labels)
        values = values[..., None] + [-0.6, 0, 0.6]
        return Library(kind, names, (), values, labels, quantiles=(0.1, 0.5, 0.9))
    classes = tuple("ab" if kind == "binary" else "abc")
    labels = rng.integers(len(classes), size=rows)
    errors = rng.normal(size=(models, rows, len(classes))) * noise
    odds = np.exp(2 * np.eye(len(classes))[labels] + errors)
    if kind == "hard":
        return Library("multiclass", names, classes, OneHot(odds.argmax(2), 3), labels)
    values = TASKS[kind].from_probabilities(odds / odds.sum(2, keepdims=True))
    return Library(kind, names, classes, values, labels)


def with_first(batch, values):
    changed = stored(batch.predictions).copy()
    changed[0] = values
    is_hard = isinstance(batch.predictions, OneHot)
    return replace(batch, predictions=OneHot(changed, 3) if is_hard else changed)


def broken(batch):
    return with_first(batch, stored(batch.predictions)[0, ::-1])


def leaking(batch, share=1.0):
    return with_first(batch, (1 - share) * batch.predictions[0] + share * batch.labels)


def flipped(batch):
    return replace(batch, labels=1 - batch.labels)


def zeroed(batch):
    return replace(batch, labels=0 * batch.labels)


def judge(*batches, **backfilled):
    as_stored = [profile(batch, find_findings(batch)).model_dump_json() for batch in batches]
    return review([Profile.model_validate_json(text) for text in as_stored], backfilled)


def codes(verdict):
    return [(found.code, found.models, found.blocking) for found in verdict.findings]


@pytest.mark.parametrize("models", [1, 2, 6])
@pytest.mark.parametrize("kind", KINDS)
def test_clean_weeks_of_any_size_have_no_findings(kind, models):
    sizes = [400, 1, 100, 3, 2000, 30]
    verdict = judge(*(week(seed, kind, rows, models) for seed, rows in enumerate(sizes)))
    assert (codes(verdict), all(verdict.used), verdict.benched) == ([], True, set())


@pytest.mark.parametrize("fault", [flipped, zeroed])
@pytest.mark.parametrize("kind", ["binary", "regression", "quantile"])
def test_broken_labels_block_until_a_sound_batch_comes(kind, fault):
    weeks = [week(0, kind), fault(week(1, kind)), fault(week(2, kind)), week(3, kind)]
    for count in (2, 3):
        verdict = judge(*weeks[:count])
        assert codes(verdict) == [("suspect_batch", [], True)]
        assert sum(verdict.used) == 1
    verdict = judge(*weeks)
    assert verdict.used == [True, False, False, True]
    assert not any(found.blocking for found in verdict.findings)


@pytest.mark.parametrize("kind", KINDS)
def test_shuffled_labels_are_seen_although_one_of_two_models_is_broken_already(kind):
    first, second, third, fourth = (week(seed, kind, models=2) for seed in range(4))
    weeks = [first, broken(second), replace(third, labels=third.labels[::-1])]
    assert ("suspect_batch", [], True) in codes(judge(*weeks))
    assert judge(*weeks, broken(fourth)).used == [True, True, False, True]


def weak_week(seed, rows, flipped_share=0.0):
    """Models whose log loss is within a tenth of a constant's."""
    rng = np.random.default_rng(seed)
    logits = 0.9 * rng.normal(size=rows)
    labels = (rng.logistic(size=rows) < logits) ^ (rng.random(rows) < flipped_share)
    values = 1 / (1 + np.exp(-0.7 * (logits + 0.45 * rng.normal(size=(6, rows)))))
    return Library("binary", tuple("abcdef"), ("no", "yes"), values, labels.astype(int))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0, 0.25, 0.5])
def test_flipped_labels_are_seen_although_weak_models_have_little_to_lose(share, seed):
    verdict = judge(weak_week(seed, 4000), weak_week(seed + 5, 1000, share))
    assert codes(verdict) == ([("suspect_batch", [], True)] if share else [])


def test_a_few_rows_neither_confirm_nor_refute_a_suspect():
    weeks = [week(0), week(1, noise=2), week(2, rows=2)]
    assert codes(judge(*weeks)) == [("suspect_batch", [], True)]


def test_an_upload_with_flipped_labels_gives_way_to_a_sound_batch():
    verdict = judge(flipped(week(0)), week(1))
    assert (verdict.used, codes(verdict)) == ([False, True], [("drift", [], False)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_that_lasts_is_followed_and_so_is_the_way_back(kind):
    weeks = [week(seed, kind, noise=noise) for seed, noise in enumerate([1, 2, 2, 1])]
    assert codes(judge(*weeks[:2])) == [("suspect_batch", [], True)]
    assert codes(judge(*weeks[:3])) == [("drift", [], False)]
    assert judge(*weeks[:3]).used == [False, True, True]
    assert judge(*weeks).used == [True, False, False, True]


def test_a_change_too_small_for_one_batch_shows_in_several():
    later = [week(seed, "regression", 25, noise=1.3) for seed in range(1, 13)]
    verdict = judge(week(0, "regression", 2000), *later)
    assert (verdict.used[0], codes(verdict)) == (False, [("drift", [], False)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_model_is_benched_and_a_glitch_costs_it_only_that_week(kind):
    weeks = [week(0, kind, 1000), broken(week(1, kind))]
    # Once the change is confirmed, it is judged on the rows since.
    for verdict, benched in (judge(*weeks), {"m0"}), (judge(*weeks, broken(week(2, kind))), set()):
        assert (verdict.benched, verdict.distrusted[0]) == (benched, ["m0"])
        assert codes(verdict) == [("model_worse", ["m0"], False)]
    verdict = judge(*weeks, week(2, kind))
    assert (verdict.benched, verdict.distrusted) == (set(), [[], ["m0"], []])


def test_the_last_candidate_is_not_benched():
    others = frozenset(week(0).models[1:])
    verdict = judge(*(replace(w, withheld=others) for w in (week(0), broken(week(1)))))
    assert (verdict.benched, codes(verdict)) == (set(), [("model_worse", ["m0"], True)])


def test_a_sudden_gain_counts_once_it_is_confirmed_unless_it_is_implausible():
    better = [week(0, "regression"), *(leaking(week(s, "regression"), 0.4) for s in (1, 2))]
    assert judge(*better[:2]).distrusted == [[], ["m0"]]
    assert judge(*better).distrusted == [[], [], []]
    verdict = judge(week(0), *(leaking(week(seed)) for seed in (1, 2, 3)))
    assert (verdict.benched, codes(verdict)) == ({"m0"}, [("leak", ["m0"], False)])


def test_a_leak_in_the_upload_blocks_until_later_rows_test_it():
    upload = leaking(week(0, "regression", 1000), 0.55)
    assert codes(judge(upload)) == [("leak", ["m0"], True)]
    refuted = judge(upload, week(1, "regression"))
    confirmed = judge(upload, leaking(week(1, "regression"), 0.55))
    assert codes(refuted) == codes(confirmed) == [("leak", ["m0"], False)]
    assert (refuted.distrusted, confirmed.distrusted) == ([["m0"], []], [[], []])


def test_a_backfilled_model_that_is_far_ahead_waits_for_one_batch():
    weeks = [leaking(week(seed, "regression"), 0.3) for seed in range(3)]
    assert codes(judge(*weeks[:2])) == []
    waiting = judge(*weeks[:2], m0=2)
    assert (waiting.benched, codes(waiting)) == ({"m0"}, [("backfill", ["m0"], False)])
    assert codes(judge(*weeks, m0=2)) == []
    assert judge(*weeks[:2], week(2, "regression"), m0=2).distrusted == [["m0"], ["m0"], []]
    assert codes(judge(week(0), week(1), m0=2)) == []


def test_rows_count_by_their_weights_and_groups():
    half_flipped = replace(week(1), labels=week(1).labels ^ (np.arange(400) % 2))
    assert judge(week(0), half_flipped).used == [True, False]
    assert all(judge(week(0), replace(half_flipped, weights=1.0 - np.arange(400) % 2)).used)
    copies = np.repeat(np.arange(5), 100)
    weeks = [week(seed, rows=5).take(copies) for seed in range(1, 9)]
    assert not all(judge(week(0), *weeks).used)
    upload = replace(week(0), groups=np.arange(400))
    assert all(judge(upload, *(replace(batch, groups=copies) for batch in weeks)).used)


@pytest.mark.parametrize("kind", ["multiclass", "hard"])
def test_distrusted_values_become_gaps(kind):
    library = week(0, kind, 30)
    assert trusted(library, [10, 20], [True, True], [[], []]) is library
    left = trusted(library, [10, 5, 15], [True, False, True], [["m0", "m1"], [], []])
    assert left.labels.tolist() == [*library.labels[:10], *library.labels[15:]]
    before, after = stored(library.predictions), stored(left.predictions)
    assert (after[:, 10:] == before[:, 15:]).all()
    assert left.present.sum(1).tolist() == [15, 15, 25, 25, 25, 25]
    assert trusted(library, [10, 20], [True, True], [["m0"], []], takes_gaps=False).rows == 20


def without(batch, gaps):
    values, is_hard = stored(batch.predictions).copy(), isinstance(batch.predictions, OneHot)
    values[gaps] = 3 if is_hard else np.nan
    return replace(batch, predictions=OneHot(values, 3) if is_hard else values)


@pytest.mark.parametrize("kind", KINDS)
def test_gaps_raise_no_alarm_and_hide_no_fault(kind):
    rng = np.random.default_rng(0)
    weeks = [without(week(seed, kind), rng.random((6, 400)) < 0.4) for seed in range(4)]
    assert codes(judge(*weeks)) == [("model_absent", list(weeks[0].models), False)]
    few = without(week(4, kind), slice(4))
    verdict = judge(*weeks, few)
    assert (all(verdict.used), verdict.benched) == (True, {"m0", "m1", "m2", "m3"})
    assert not judge(*weeks, replace(few, labels=few.labels[::-1])).used[-1]
    assert "m0" in judge(*weeks, without(broken(week(4, kind)), slice(1, 3))).benched


def test_a_model_that_joins_late_is_checked_from_its_first_batch():
    before, joins = without(week(0, "regression"), 0), week(1, "regression")
    assert codes(judge(before, joins, m0=2)) == [("new_model", ["m0"], False)]
    assert judge(before, leaking(joins, 0.5), m0=2).benched == {"m0"}
    verdict = judge(before, leaking(joins, 0.5), week(2, "regression"), m0=2)
    assert (verdict.benched, verdict.distrusted) == (set(), [[], ["m0"], []])


def test_labels_that_one_model_still_follows_are_not_broken():
    weeks = [week(seed) for seed in (1, 2)]
    for batch in weeks:
        batch.predictions[1:] = batch.predictions[1:, ::-1].copy()
    verdict = judge(week(0), *weeks)
    assert verdict.used == [False, True, True]
    assert not any(found.blocking for found in verdict.findings)


def test_rows_on_which_all_models_are_suddenly_better_wait_without_blocking():
    verdict = judge(week(0, "regression", noise=20), week(1, "regression"))
    assert (verdict.used, codes(verdict)) == ([True, False], [("suspect_batch", [], False)])


def test_a_leak_in_the_past_does_not_make_later_labels_look_broken():
    upload = leaking(week(0, "regression", noise=6))
    verdict = judge(upload, *(week(seed, "regression", noise=12) for seed in (1, 2)))
    assert (verdict.used, codes(verdict)) == ([False, True, True], [("drift", [], False)])
