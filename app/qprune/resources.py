"""Jobs and datasets, as the store returns them, the API sends them and the client reads them."""

from datetime import datetime
from typing import Generic, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, Field, SkipValidation

from qprune.engine.results import Decision, Progress, Snapshot, StopReason
from qprune.engine.spec import Spec
from qprune.engine.summary import Summary
from qprune.formats.options import Options
from qprune.formats.report import Report

Item = TypeVar("Item")
Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Dataset(Summary):
    """Stored predictions and labels, and how they were read."""

    id: str
    name: str | None
    parent_id: str | None = Field(
        None, description="The dataset to which models or rows were added to make this one."
    )
    report: Report
    options: Options = Field(
        description="Your options, with qprune's guesses filled in. New rows are read with them."
    )
    created_at: datetime


class Delivery(BaseModel):
    """The state of the POST to a job's `callback_url`."""

    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None = Field(None, description="What went wrong in the last attempt.")


class Job(BaseModel):
    """A search, with its best ensemble so far."""

    id: str
    dataset_id: str
    status: SkipValidation[Status]
    spec: Spec = Field(description="The job's settings, with defaults.")
    progress: Progress
    best: Snapshot | None = Field(description="The latest snapshot, or null before the first.")
    search_seconds: float = Field(
        description="The time of the search alone, without queueing, storage or the estimate."
    )
    stop_reason: StopReason | None
    error: str | None = Field(description="Why the job failed.")
    warnings: list[str] = Field(
        default_factory=list,
        description="What to check before deploying. It starts with the dataset's warnings, and "
        "is complete when the job has ended.",
    )
    delivery: Delivery | None = Field(None, description="Null until a job with a callback ends.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        # Not by `status`, of which a newer server may have more.
        return self.finished_at is not None


class ProjectDecision(Decision):
    """What one of a project's jobs decided. A job with no incumbent counts as a `switch`."""

    job_id: str
    finished_at: datetime


class Project(BaseModel):
    """A series of jobs, with the ensemble to deploy now."""

    name: str
    job_id: str = Field(description="The most recently submitted job that succeeded.")
    best: Snapshot
    warnings: list[str] = Field(description="That job's. Do not deploy unattended if it has any.")
    history: list[ProjectDecision] = Field(description="Its latest decisions, newest first.")


class Page(BaseModel, Generic[Item]):
    """Some items, and the cursor of those after them."""

    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")
