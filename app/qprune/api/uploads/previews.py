"""Reading an upload only to tell how it would be read."""

from pydantic import BaseModel, Field

from qprune.api.uploads.bodies import read_dataset
from qprune.api.uploads.multipart import Body
from qprune.engine.summary import Summary
from qprune.errors import InputError
from qprune.formats.preview import ColumnPreview, Trace
from qprune.formats.report import Report
from qprune.formats.tables.caps import Caps, TooLargeError
from qprune.text import printable


class DatasetPreview(Summary):
    """The dataset that an upload would make."""

    report: Report


class Preview(BaseModel):
    """How an upload would be read. Exactly one of `dataset` and `error` is null."""

    dataset: DatasetPreview | None
    error: str | None = Field(description="Why the upload would be refused as invalid.")
    columns: list[ColumnPreview] = Field(description="Empty if the files cannot be parsed.")
    models: list[str] = Field(description="The models' names, if reading got as far as them.")


def read_preview(caps: Caps, body: Body) -> Preview:
    """The body of `POST /v1/datasets/preview`."""
    trace, dataset, error = Trace(), None, None
    try:
        new = read_dataset(caps, body, trace.read)
        dataset = DatasetPreview(**dict(new.summary), report=Report.model_validate(new.report))
    except TooLargeError:
        raise  # `read_isolated` may try again with more room.
    except InputError as refusal:
        error = printable(str(refusal))
    return Preview(dataset=dataset, error=error, columns=trace.columns(), models=trace.models)
