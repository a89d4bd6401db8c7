"""Polls that arrive together share a query, and nothing else."""

import asyncio
import threading

import pytest
import sqlalchemy as sa
from pydantic import ValidationError

from qprune.api.polling import polls as module
from qprune.api.polling.polls import Polls
from qprune.store import jobs, tables
from qprune.store.errors import NotFoundError
from tests.store.samples import TENANT, submit


def test_polls_at_once_take_one_query_and_each_gets_its_own_answer(db):
    ours, theirs, unreadable = submit(db), submit(db, "other"), submit(db)
    with db.write() as connection:
        newer = sa.update(tables.jobs).where(tables.jobs.c.id == unreadable.id)
        connection.execute(newer.values(progress={"episodes": "damaged"}))
    queries = []
    sa.event.listen(db.engine, "before_cursor_execute", lambda *call: queries.append(call))

    async def ask(*questions):
        polls = Polls(db)
        return await asyncio.gather(*(polls.job(*q) for q in questions), return_exceptions=True)

    good = [(TENANT, ours.id), ("other", theirs.id)] * 10
    bad = [(TENANT, theirs.id), (TENANT, "job_\0"), (TENANT, unreadable.id)]
    answers = asyncio.run(ask(*good, *bad))
    assert answers[:20] == [ours, theirs] * 10
    assert list(map(type, answers[20:])) == [NotFoundError, NotFoundError, ValidationError]
    assert len(queries) == 1


def test_a_poll_never_gets_what_was_read_before_it_asked(db, monkeypatch):
    job, find = submit(db), jobs.find_jobs

    async def ask_during_a_read():
        polls, loop, later = Polls(db), asyncio.get_running_loop(), []

        def find_and_change(*arguments):
            found = find(*arguments)
            if not later:
                jobs.cancel_job(db, TENANT, job.id)
                later.append(asyncio.run_coroutine_threadsafe(polls.job(TENANT, job.id), loop))
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
            return found

        monkeypatch.setattr(jobs, "find_jobs", find_and_change)
        return await polls.job(TENANT, job.id), await asyncio.wrap_future(later[0])

    assert [seen.status for seen in asyncio.run(ask_during_a_read())] == ["queued", "cancelled"]


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_waiter_sees_a_change_that_came_during_its_read(db, monkeypatch, is_announced):
    monkeypatch.setattr(module, "_LOST_WAKE_UP_SECONDS", 3600 if is_announced else 0.001)
    job, find, polls = submit(db), jobs.find_jobs, Polls(db)

    def find_and_change(*arguments):
        found = find(*arguments)
        jobs.cancel_job(db, TENANT, job.id)
        if is_announced:
            polls.notify(job.id)
        return found

    monkeypatch.setattr(jobs, "find_jobs", find_and_change)
    waiting = polls.wait(TENANT, job.id, 3600)
    assert asyncio.run(asyncio.wait_for(waiting, 60)).status == "cancelled"


def test_a_caller_that_leaves_takes_no_answer_from_the_others(db):
    job = submit(db)

    async def ask_twice():
        polls = Polls(db)
        leaving, staying = (asyncio.create_task(polls.job(TENANT, job.id)) for _ in range(2))
        await asyncio.sleep(0)
        leaving.cancel()
        return await staying

    assert asyncio.run(ask_twice()) == job


def test_a_stuck_query_holds_up_only_the_polls_that_it_serves(db, monkeypatch):
    monkeypatch.setattr(module, "_STUCK_QUERY_SECONDS", 0.01)
    job, stuck, freed = submit(db), threading.Event(), threading.Event()

    @sa.event.listens_for(db.engine, "before_cursor_execute")
    def stick_once(*_):
        if not stuck.is_set():
            stuck.set()
            freed.wait(30)

    async def ask_twice():
        polls = Polls(db)
        first = asyncio.create_task(polls.job(TENANT, job.id))
        await asyncio.to_thread(stuck.wait)
        assert await polls.job(TENANT, job.id) == job
        assert not first.done()
        freed.set()
        assert await first == job

    asyncio.run(ask_twice())
