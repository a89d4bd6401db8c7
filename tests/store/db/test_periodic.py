"""The thread that repeats work on the database."""

from qprune.store.db.periodic import Periodic
from qprune.store.errors import UnavailableError


def test_a_frequent_task_pauses_after_an_error_and_then_keeps_its_pace(caplog):
    waits = []

    def task():
        if len(waits) == 2:
            raise UnavailableError("The database is unavailable.")

    def wait(seconds):
        waits.append(seconds)
        return len(waits) == 4

    periodic = Periodic("callbacks", 0.2, task)
    periodic.stopping.wait = wait
    periodic.run()
    assert waits == [0, 0.2, 2, 0.2]
    assert caplog.text.count("postponed") == 1
