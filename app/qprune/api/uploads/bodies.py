"""The POST bodies, as JSON, a form or a file, read into the engine's types.

Everything here blocks, so routes call it in a thread.
"""

from functools import partial

from qprune.api.errors.validation import validate
from qprune.api.schemas import DatasetPreview, JobBody, LabelsBody, Preview
from qprune.api.uploads.fields import (
    DATASET_FIELDS,
    JOB_FIELDS,
    Upload,
    is_json,
    json_fields,
    json_upload,
    read_upload,
)
from qprune.api.uploads.multipart import Body
from qprune.engine.recipe import Recipe
from qprune.errors import InputError, listing
from qprune.formats.assembly.library import Reading
from qprune.formats.growth import Addition, Growth
from qprune.formats.growth.corrections import correct_labels
from qprune.formats.growth.parent import Parent
from qprune.formats.new_rows import NewRows
from qprune.formats.options import Options
from qprune.formats.pipeline import Reader, read_files, read_new_files, read_new_values, read_values
from qprune.formats.preview import Trace
from qprune.formats.readers.objects import to_column
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys
from qprune.formats.tables.caps import Caps, TooLargeError
from qprune.formats.tables.table import File, Table
from qprune.spec import Spec
from qprune.store.records import NewDataset
from qprune.store.revisions import first_dataset
from qprune.text import check_text, printable

_SUFFIXES = {"text/csv": ".csv", "text/tab-separated-values": ".tsv"}


def read_dataset(caps: Caps, body: Body, read: Reader | None = None) -> NewDataset:
    """The body of `POST /v1/datasets`."""
    return first_dataset(_read(read_upload(body, DATASET_FIELDS), caps, read))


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


def read_submission(caps: Caps, body: Body) -> tuple[Spec, str | NewDataset]:
    """The body of `POST /v1/jobs`: a spec, and the id of its dataset or the data itself."""
    if body.is_form:
        upload = read_upload(body, JOB_FIELDS)
    elif "dataset_id" in (fields := json_fields(body)):
        if extra := [name for name in JOB_FIELDS if name in fields]:
            raise InputError(
                f"The body has both 'dataset_id' and {listing(extra)}. Send either 'dataset_id' "
                "with the spec's fields beside it, or the data with the spec under 'job'."
            )
        dataset_id = validate(JobBody, fields).dataset_id
        del fields["dataset_id"]
        return validate(Spec, fields), dataset_id
    elif "predictions" in fields:
        upload = json_upload(fields, JOB_FIELDS)
    else:
        raise InputError("The body has no data. Add 'dataset_id', or 'predictions' and 'labels'.")
    return upload.job, first_dataset(_read(upload, caps))


def read_addition(
    parent: Parent, adds: Addition, has_job: bool, caps: Caps, body: Body
) -> tuple[Spec, Reading]:
    """The body of a request that adds models or rows."""
    upload = read_upload(body, JOB_FIELDS if has_job else DATASET_FIELDS)
    growth = Growth(adds, parent, upload.options)
    upload.options = growth.options
    return upload.job, _read(upload, caps, growth.read)


def read_correction(parent: Parent, batch: int, caps: Caps, body: Body) -> tuple[Spec, Reading]:
    """The body of a request that corrects the labels of the batch at this position."""
    correct = partial(correct_labels, parent, batch)
    if body.is_form:
        form = read_upload(body, ("labels", "options", "job"))
        return form.job, _storable(read_files([form.labels], None, form.options, caps, correct))
    fields = validate(LabelsBody, json_fields(body))
    labels, ids = fields.labels, fields.ids
    if ids is not None and (not isinstance(ids, list) or len(ids) != len(labels)):
        raise InputError("ids must be a list, with one id for each label.")
    roles: Keys = {} if ids is None else {"id": to_column("The body", "ids", ids, caps)}
    table = Table("labels", [to_column("labels", "", labels, caps)], roles=roles)
    return fields.job, _storable(correct([table], [], Options(), Report(), caps))


def read_new_rows(recipe: Recipe, stored: Options, caps: Caps, body: Body) -> NewRows:
    """The body of `/predict`. Its options override those that the dataset was read with."""
    if body.is_form or is_json(body):
        upload = read_upload(body, ("predictions", "options"))
        options = stored.model_copy(update=upload.options.overrides())
        read = read_new_files if body.is_form else read_new_values
        rows = read(upload.predictions, recipe, options, caps)
    else:
        file = File("body" + _SUFFIXES.get(body.media_type, ""), body.open(body.parts[0]))
        rows = read_new_files([file], recipe, stored, caps)
    check_text("ids", rows.ids)
    return rows


def _read(upload: Upload, caps: Caps, read: Reader | None = None) -> Reading:
    read_all = read_files if isinstance(upload.predictions, list) else read_values
    return _storable(read_all(upload.predictions, upload.labels, upload.options, caps, read))


def _storable(reading: Reading) -> Reading:
    check_text("models", reading.library.models)
    check_text("classes", reading.library.classes)
    check_text("options", reading.options.model_dump())
    check_text("report", reading.report.model_dump())
    return reading
