"""The bodies of requests and answers that the engine does not already define."""

from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field, SkipValidation

from qprune.engine.results import QEntry, Snapshot
from qprune.engine.summary import Summary
from qprune.formats.options import Options
from qprune.formats.preview import ColumnPreview
from qprune.formats.report import Report
from qprune.resources import Dataset, Job, Page, Project
from qprune.spec import Spec
from qprune.workers import WorkersStatus

# These types describe the arrays to OpenAPI. `qprune.formats` checks them, an array at a time.
Columns: TypeAlias = SkipValidation[dict[str, list[float] | list[list[float]] | list[str]]]
Labels: TypeAlias = SkipValidation[list[str] | list[float] | list[bool]]


class PredictBody(BaseModel, extra="forbid"):
    """The members' predictions for new rows."""

    predictions: Columns = Field(
        description="For each model, a list with one entry per row: a number, a class name, or a "
        "list of probabilities or quantiles."
    )
    options: Options = Field(default_factory=Options)


class DatasetBody(PredictBody):
    """Every model's predictions for the same rows, with those rows' labels."""

    labels: Labels | None = Field(None, description="One class name or number per row.")


class JobWithDatasetBody(DatasetBody):
    """A dataset and a job on it, in one request."""

    job: Spec = Field(default_factory=Spec)


class JobBody(Spec):
    """A job on a stored dataset."""

    dataset_id: str


class PromoteBody(BaseModel, extra="forbid"):
    """The job to deploy."""

    job_id: str = Field(description="Any of the project's jobs that succeeded.")


class LabelsBody(BaseModel, extra="forbid"):
    """The right labels of a batch."""

    labels: Labels = Field(description="For the rows in `ids`, or else for all, in their order.")
    ids: SkipValidation[list[str] | list[int]] | None = Field(None, description="The rows' ids.")
    job: Spec = Field(default_factory=Spec)


class DatasetPage(Page[Dataset]):
    """Datasets, newest first."""


class JobPage(Page[Job]):
    """Jobs, newest first."""


class ProjectPage(Page[Project]):
    """Projects, sorted by name."""


class SnapshotPage(Page[Snapshot]):
    """Snapshots, oldest first."""


class QTablePage(Page[QEntry]):
    """Values of a Q-table."""


class DatasetPreview(Summary):
    """The dataset that an upload would make."""

    report: Report


class Preview(BaseModel):
    """How an upload would be read. Exactly one of `dataset` and `error` is null."""

    dataset: DatasetPreview | None
    error: str | None = Field(description="Why the upload would be refused as invalid.")
    columns: list[ColumnPreview] = Field(description="Empty if the files cannot be parsed.")
    models: list[str] = Field(description="The models' names, if reading got as far as them.")


class Predictions(BaseModel):
    """An ensemble's answer for each row."""

    predictions: list[Any] = Field(
        description="One entry per row: a class name, a number, or a list of quantiles in "
        "ascending order. Classes follow the job's `operating_point`, if it has one. Null for "
        "a row whose gaps leave it without an answer.",
        json_schema_extra={
            "items": {"type": ["string", "number", "array", "null"], "items": {"type": "number"}}
        },
    )
    quantiles: list[float] | None = Field(
        None, description="Only for a quantile task: the levels of each row's list."
    )
    classes: list[str] | None
    probabilities: list[list[float] | None] | None = Field(description="In the order of `classes`.")
    ran: list[list[str]] | None = Field(
        None,
        description="Only for a cascade or with stand-ins: the models that each row used.",
    )
    absent: list[list[str]] | None = Field(
        None, description="Only if gaps are kept: the models that each row needed and lacked."
    )
    ids: list[str] | None = Field(description="The rows' ids, if they came with any.")
    report: Report = Field(description="How the rows were read.")


class CallbackSecrets(BaseModel):
    """Each secret signs every callback, so a receiver needs only one."""

    secrets: list[str] = Field(
        description="In the operator's order. Empty if the operator has set none.",
    )


class Health(BaseModel):
    """The process is running."""

    status: Literal["ok"]


class Readiness(WorkersStatus):
    """The database answers, so jobs are accepted. They wait while no worker can take them."""

    status: Literal["ok", "degraded"] = Field(
        description="`degraded` means that jobs wait: the broker is down, or no worker is running."
    )
    database: Literal["up"]
