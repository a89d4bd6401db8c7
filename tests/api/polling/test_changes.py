"""Waiters are woken by a change, with the fallback poll out of the way."""

import asyncio

import pytest

from qprune.api.polling import changes as module


@pytest.mark.parametrize("poll", [False, True])
def test_a_change_during_the_look_is_seen(monkeypatch, poll):
    monkeypatch.setattr(module, "_LOST_WAKE_UP_SECONDS", 0.001 if poll else 3600)
    changes = module.Changes()
    states = iter(["running", "succeeded"])

    async def look():
        if not poll:
            await asyncio.to_thread(changes.notify, "job")
        return next(states)

    waiting = changes.wait_for("job", 3600, look, lambda state: state == "succeeded")
    assert asyncio.run(asyncio.wait_for(waiting, 60)) == "succeeded"
