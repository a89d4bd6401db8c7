"""What the API knows of the workers, whichever way they are deployed."""

from collections.abc import Callable
from typing import Literal, Protocol

from pydantic import BaseModel, Field


class WorkersStatus(BaseModel):
    """What `/readyz` reports besides the database."""

    mode: Literal["embedded", "distributed"]
    broker: Literal["up", "down"] | None = Field(
        description="Null if the server runs its own workers."
    )
    workers: int = Field(description="Worker processes that take jobs.")


class Workers(Protocol):
    """Implemented by `qprune_worker.embedded` and `qprune_worker.distributed`."""

    def start(self, on_change: Callable[[str], None]) -> None:
        """Start on a migrated database, with the reconciler.

        `on_change` gets a job's id, on any thread, once its start, a snapshot, its end or its
        deletion is committed. It must not block. A call can be lost, so waiters also poll slowly.
        """

    def ring(self) -> None:
        """Say that a job was queued. Never blocks and never fails."""

    def status(self) -> WorkersStatus:
        """Look at the broker and the workers. May block for a few seconds."""

    def stop(self) -> None:
        """End everything that `start` began."""
