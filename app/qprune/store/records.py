"""What the store takes and returns besides `qprune.resources`, free of SQL."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from qprune.engine.library import Library
from qprune.engine.summary import Summary
from qprune.resources import Dataset, Job, Status
from qprune.store.serialization import Manifest

UNFINISHED: tuple[Status, ...] = ("queued", "running")


@dataclass(frozen=True)
class NewDataset:
    """A library to store, with how it was read, as JSON values."""

    library: Library
    summary: Summary
    report: dict[str, Any]
    options: dict[str, Any]
    name: str | None = None
    keys: bytes = b""
    """The rows' ids, groups and times, as `formats.row_keys` packs them."""
    parent: "Parent | None" = None
    """What it grew from. What they have in common is not stored again."""


@dataclass(frozen=True)
class Parent:
    """A stored dataset in full, for another to grow from."""

    dataset: Dataset
    library: Library
    keys: bytes
    manifest: Manifest


@dataclass(frozen=True)
class Joining:
    """What a job brings to its project."""

    settings: dict[str, Any]
    """What later jobs inherit."""
    grows: str | None = None
    """The dataset that the job's own grew from, if that must still be the project's latest."""
    takes_back: str | None = None
    """The batch that the job's dataset no longer has."""


class StoredJob(Job):
    """A job, with what only the server needs to know of it."""

    checkpoint_version: int = Field(exclude=True)
    """Rises with each checkpoint, from 0 for none: a key to cache a Q-table on."""
