"""What the store takes and returns besides `qprune.resources`, free of SQL."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic import BaseModel, Field

from qprune.engine.library import Library
from qprune.engine.summary import Summary
from qprune.resources import Batch, Dataset, Job
from qprune.store.serialization import Contents, Manifest, Matrix, Read, read_outline

Precondition: TypeAlias = Callable[[BaseModel | None], None]
"""It sees what is about to change, under its lock, and may raise. None is nothing to show yet."""


@dataclass(frozen=True)
class StoredDataset:
    """A dataset, and where its arrays are."""

    dataset: Dataset
    manifest: Manifest
    contents: dict[str, Contents]
    """By batch, in their order."""

    @property
    def matrix(self) -> Matrix:
        return Matrix(self.manifest.models, list(self.contents.values()))

    def outline(self, read: Read) -> Library:
        """The library without its predictions."""
        return read_outline(self.manifest, list(self.contents.values()), self.dataset.options, read)


@dataclass(frozen=True)
class NewDataset:
    """A dataset to store, with how it was read, as JSON values."""

    manifest: Manifest
    summary: Summary
    report: dict[str, Any]
    options: dict[str, Any]
    batches: list[Batch]
    """A batch of new rows gets its id and its time when it is stored."""
    contents: list[Contents]
    parent: StoredDataset | None = None
    is_newer: bool = True
    """False if only its models differ from its parent's."""


@dataclass(frozen=True)
class Joining:
    """What a job brings to its project."""

    settings: dict[str, Any]
    """What later jobs inherit."""
    grows: str | None = None
    """The dataset that the job's own grew from, if that must still be the project's latest."""
    takes_back: str | None = None
    """The batch that the job's dataset no longer has."""
    check: Callable[[Any], None] | None = None
    """It sees the locked project's `ProjectRows` before the job joins, and may raise."""


class StoredJob(Job):
    """A job, with what only the server needs to know of it."""

    checkpoint_version: int = Field(exclude=True)
    """Rises with each checkpoint, from 0 for none: a key to cache a Q-table on."""
