import numpy as np
import pytest

from qprune.engine.qtable import QTable
from qprune.engine.run import Run
from tests import twins
from tests.libraries import make_library
from tests.runs import finish, finished, names, q_entries, resolved

LIBRARY = make_library(models=12)
ENDLESS = {"method": "eprl", "params": {"episodes": 10**30}}


def test_the_first_snapshot_is_the_best_allowed_model():
    accuracy = [twins.vote_accuracy(LIBRARY, [m]) for m in range(12)]
    first, second = (f"m{m}" for m in np.argsort(accuracy)[::-1][:2])
    for exclude, expected in ([], first), ([first], second):
        run = Run(LIBRARY, resolved(LIBRARY, method="eprl", exclude=exclude))
        assert names(run.snapshot().ensemble) == [expected]


def test_the_first_snapshot_is_the_include_set():
    run = Run(LIBRARY, resolved(LIBRARY, method="eprl", include=["m7", "m2"]))
    assert names(run.snapshot().ensemble) == ["m2", "m7"]


def test_a_time_limit_ends_an_endless_search():
    run = finished(LIBRARY, **ENDLESS, time_limit=0.05)
    assert (run.stop_reason, run.progress.fraction) == ("time_limit", 1)


def test_a_cancelled_run_keeps_its_best():
    run = Run(LIBRARY, resolved(LIBRARY, **ENDLESS))
    run.advance(0.01)
    best = run.snapshot()
    run.cancel()
    assert (run.stop_reason, run.result().best) == ("cancelled", best)


def test_a_run_that_replays_an_old_checkpoint_publishes_nothing_twice():
    spec = resolved(LIBRARY, method="eprl")
    run = Run(LIBRARY, spec)
    old = run.checkpoint()
    last = finish(run).snapshot()
    again = Run(LIBRARY, spec, checkpoint=old, last=last)
    assert again.snapshot() is None
    assert finish(again).snapshot() is None


def test_a_continued_search_ends_as_one_long_search_does():
    parent = resolved(LIBRARY, method="eprl", max_members=5, params={"episodes": 40})
    checkpoint = finish(Run(LIBRARY, parent)).checkpoint()
    spec = parent.model_copy(update={"params": parent.params | {"episodes": 300}})
    continued = finish(Run(LIBRARY, spec, checkpoint=checkpoint, continues=True))
    long = finished(LIBRARY, method="eprl", max_members=5, params={"episodes": 300})
    assert q_entries(continued, LIBRARY) == q_entries(long, LIBRARY)
    assert continued.result().best.ensemble == long.result().best.ensemble


def test_the_baselines_come_from_the_candidates():
    result = finished(LIBRARY, method="eprl", metric="roc_auc", candidates=["m1", "m3"]).result()
    one, three, both = (
        twins.score(LIBRARY, "roc_auc", twins.mean(LIBRARY, s)) for s in ([1], [3], [1, 3])
    )
    assert result.baselines.best_single.model == ("m1" if one > three else "m3")
    assert result.baselines.best_single.score == pytest.approx(max(one, three))
    assert result.baselines.all_models.score == pytest.approx(both)


def test_pages_of_a_q_table_join_up():
    run = finished(LIBRARY, method="eprl", include=["m3"], params={"episodes": 20})
    table = QTable.from_checkpoint(run.checkpoint())
    pages = [list(table.entries(LIBRARY.models, start))[:7] for start in range(0, len(table), 7)]
    entries = [entry for page in pages for entry in page]
    assert entries == q_entries(run, LIBRARY)
    assert all(entry.members[0] == "m3" for entry in entries)


def test_a_checkpoint_of_another_format_starts_the_search_again(monkeypatch):
    library = make_library()
    spec = resolved(library, time_limit=600)
    whole = finish(Run(library, spec))
    with monkeypatch.context() as older:
        older.setattr("qprune.engine.checkpoint.CHECKPOINT_FORMAT", 1)
        checkpoint = whole.checkpoint()
    # The earlier search counted its objective in another way, and had another ensemble.
    result = whole.result()
    last = result.best.model_copy(
        update={
            "seq": 7,
            "elapsed": 600.0,
            "objective": 99.0,
            "ensemble": result.recipe("best_single"),
        }
    )
    run = Run(library, spec, checkpoint=checkpoint, last=last)
    assert run.progress.episodes == 0
    assert run.snapshot() is None
    best = finish(run).result().best
    assert (best.seq, best.objective, best.ensemble) == (8, 99.0, result.best.ensemble)
    assert run.result().estimate == result.estimate
