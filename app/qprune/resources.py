"""Jobs, datasets and projects, which the store returns, the API sends and the client reads."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, Field, SkipValidation, computed_field

from qprune.engine.findings import Finding, WithFindings
from qprune.engine.results import BatchScores, Decision, Progress, Snapshot, StopReason
from qprune.engine.summary import Summary
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.spec import Spec

Item = TypeVar("Item")
Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Batch(BaseModel):
    """Rows that arrived together: a dataset's upload, or one addition."""

    id: str = Field(description="The id of the dataset that first held these rows.")
    rows: int = Field(description="How many of them this dataset has.")
    added: bool = Field(description="False for the upload.")
    used: bool = Field(True, description="Whether the rows take part in selection.")
    distrusted: list[str] = Field(
        default_factory=list, description="The models whose values on these rows do not count."
    )
    corrections: int = Field(0, description="How often its labels have been corrected.")
    created_at: datetime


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
    batches: list[Batch] = Field(
        default_factory=list, description="Oldest first, which is the order of the rows."
    )
    created_at: datetime

    @computed_field(description="Those of `report`.")  # type: ignore[prop-decorator]
    @property
    def findings(self) -> list[Finding]:
        return self.report.findings


class Delivery(BaseModel):
    """The state of the POST to a job's `callback_url`."""

    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None = Field(None, description="What went wrong in the last attempt.")


class Hold(BaseModel):
    """Why a job did not become its project's current one."""

    job_id: str
    code: str = Field(
        description="`failed`, `cancelled`, `blocking_finding`, `older_data`, `not_compared` or "
        "`pinned`."
    )
    reason: str
    findings: list[Finding] = Field(description="The job's blocking findings.")


class Job(WithFindings):
    """A search, with its best ensemble so far. Its findings are complete once it has ended."""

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
    became_current: bool | None = Field(
        None, description="Whether it took over its project. Null until a project's job ends."
    )
    held: Hold | None = Field(None, description="Why it did not.")
    delivery: Delivery | None = Field(None, description="Null until a job with a callback ends.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        # Not by `status`, of which a newer server may have more.
        return self.finished_at is not None


class ProjectDecision(Decision):
    """A change of a project's current job. The first one counts as a `switch`."""

    job_id: str
    compared_with: str | None = Field(None, description="The job that was current until then.")
    promoted: bool = Field(False, description="True if it was asked for with `/promote`.")
    finished_at: datetime = Field(description="When the job became current.")


class BatchRecord(BatchScores):
    """A batch, as a test of the job that was current when it arrived."""

    batch_id: str
    job_id: str
    rows: int
    metric: str = Field(description="That job's, in which every score here is given.")
    expected: float | None = Field(description="That job's `estimate.score`, if it has one.")
    best_single: str = Field(description="That job's best single model.")
    used: bool = Field(description="Whether the rows take part in selection now.")
    created_at: datetime


class Project(WithFindings):
    """A series of jobs, with the ensemble to deploy now. The findings are the current job's."""

    name: str
    job_id: str = Field(description="The current job.")
    best: Snapshot
    held: Hold | None = Field(description="The last job to end, if it did not become current.")
    pinned: bool = Field(description="While true, only `/promote` changes the current job.")
    dataset_id: str = Field(description="The latest dataset, which `/rows` and `/models` grow.")
    spec: dict[str, Any] = Field(description="The settings that the next job inherits.")
    history: list[ProjectDecision] = Field(description="The latest 100 changes, newest first.")
    track_record: list[BatchRecord] = Field(description="The latest 1,000 batches, newest first.")


class Page(BaseModel, Generic[Item]):
    """Some items, and the cursor of those after them."""

    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")
