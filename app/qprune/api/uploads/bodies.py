"""The POST bodies, as JSON, a form or a file, read into the engine's types.

Everything here blocks, so routes call it in a thread.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.errors.validation import parse_object, validate
from qprune.api.schemas import DatasetPreview, JobBody, JobWithDatasetBody, LabelsBody, Preview
from qprune.api.uploads.multipart import Body, Part
from qprune.engine.recipe import Recipe
from qprune.engine.summary import summarise
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.library import Reading
from qprune.formats.growth import Addition, Growth
from qprune.formats.growth.corrections import correct_labels
from qprune.formats.growth.parent import Parent
from qprune.formats.new_rows import NewRows
from qprune.formats.options import Options
from qprune.formats.pipeline import Reader, Upload, read_new_values, read_values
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
_DATASET_FIELDS = ("predictions", "labels", "options")
_JOB_FIELDS = (*_DATASET_FIELDS, "job")
_NULL_IS_ABSENT = (*_JOB_FIELDS, "dataset_id")
_GZIP_MAGIC = b"\x1f\x8b"


def read_dataset(caps: Caps, body: Body) -> NewDataset:
    """The body of `POST /v1/datasets`."""
    return first_dataset(_read(_upload(body, _DATASET_FIELDS), caps))


def read_preview(caps: Caps, body: Body) -> Preview:
    """The body of `POST /v1/datasets/preview`."""
    trace, dataset, error = Trace(), None, None
    try:
        reading = _read(_upload(body, _DATASET_FIELDS), caps, trace.read)
        dataset = DatasetPreview(**dict(summarise(reading.library)), report=reading.report)
    except TooLargeError:
        raise  # `read_isolated` may try again with more room.
    except InputError as refusal:
        error = printable(str(refusal))
    return Preview(dataset=dataset, error=error, columns=trace.columns(), models=trace.models)


def read_submission(caps: Caps, body: Body) -> tuple[Spec, str | NewDataset]:
    """The body of `POST /v1/jobs`: a spec, and the id of its dataset or the data itself."""
    if body.is_form:
        upload = _upload(body, _JOB_FIELDS)
    elif "dataset_id" in (fields := json_fields(body)):
        if extra := [name for name in _JOB_FIELDS if name in fields]:
            raise InputError(
                f"The body has both 'dataset_id' and {listing(extra)}. Send either 'dataset_id' "
                "with the spec's fields beside it, or the data with the spec under 'job'."
            )
        dataset_id = validate(JobBody, fields).dataset_id
        del fields["dataset_id"]
        return validate(Spec, fields), dataset_id
    elif "predictions" in fields:
        upload = _json_upload(fields, _JOB_FIELDS)
    else:
        raise InputError("The body has no data. Add 'dataset_id', or 'predictions' and 'labels'.")
    return upload.job, first_dataset(_read(upload, caps))


def read_addition(
    parent: Parent, adds: Addition, has_job: bool, caps: Caps, body: Body
) -> tuple[Spec, Reading]:
    """The body of a request that adds models or rows."""
    upload = _upload(body, _JOB_FIELDS if has_job else _DATASET_FIELDS)
    growth = Growth(adds, parent, upload.options)
    upload.options = growth.options
    return upload.job, _read(upload, caps, growth.read)


def read_correction(parent: Parent, batch: int, caps: Caps, body: Body) -> tuple[Spec, Reading]:
    """The body of a request that corrects the labels of the batch at this position."""
    correct = partial(correct_labels, parent, batch)
    if body.is_form:
        form = _upload(body, ("labels", "options", "job"))
        file = cast(File, form.labels)
        return form.job, _storable(read_values([file], None, form.options, caps, correct))
    fields = validate(LabelsBody, json_fields(body))
    labels, ids = fields.labels, fields.ids
    if ids is not None and (not isinstance(ids, list) or len(ids) != len(labels)):
        raise InputError("ids must be a list, with one id for each label.")
    roles: Keys = {} if ids is None else {"id": to_column("The body", "ids", ids, caps)}
    table = Table("labels", [to_column("labels", "", labels, caps)], roles=roles)
    return fields.job, _storable(correct(Upload([table], [], Options(), Report(), caps)))


def read_new_rows(recipe: Recipe, stored: Options, caps: Caps, body: Body) -> NewRows:
    """The body of `/predict`. Its options override those that the dataset was read with."""
    if body.is_form or _is_json(body):
        upload = _upload(body, ("predictions", "options"))
        options = stored.model_copy(update=upload.options.overrides())
        rows = read_new_values(upload.predictions, recipe, options, caps)
    else:
        file = File("body" + _SUFFIXES.get(body.media_type, ""), body.open(body.parts[0]))
        rows = read_new_values([file], recipe, stored, caps)
    check_text("ids", rows.ids)
    return rows


def _read(upload: JobWithDatasetBody, caps: Caps, read: Reader = Upload.read) -> Reading:
    return _storable(read_values(upload.predictions, upload.labels, upload.options, caps, read))


def _storable(reading: Reading) -> Reading:
    check_text("models", reading.library.models)
    check_text("classes", reading.library.classes)
    check_text("options", reading.options.model_dump())
    check_text("report", reading.report.model_dump())
    return reading


def _upload(body: Body, known: Sequence[str]) -> JobWithDatasetBody:
    """A body that may have the `known` fields, and must have the first. A form's data is files."""
    if not body.is_form:
        return _json_upload(json_fields(body), known)
    _refuse_unknown([part.name for part in body.parts], known)
    fields: dict[str, Any] = {}
    # A browser sends an input that was left blank as an empty part.
    for part in (part for part in body.parts if part.size or part.filename):
        check_text(f"The name of a file in {part.name!r}", part.filename)
        if part.name == "predictions":
            fields.setdefault(part.name, []).append(_file(body, part))
        elif part.name in fields:
            raise InputError(f"The form has 2 parts or more named {part.name!r}. Send one.")
        elif part.name == "labels":
            fields[part.name] = _file(body, part)
        else:
            fields[part.name] = parse_object(body.read(part), part.name)
    if (name := known[0]) not in fields:
        raise InputError(f"The form has no {name!r}. Attach a file: curl -F {name}=@<path>")
    return validate(JobWithDatasetBody, {"predictions": []} | fields)


def _json_upload(fields: dict[str, Any], known: Sequence[str]) -> JobWithDatasetBody:
    """Check what `json_fields` gave, which may have the `known` fields."""
    _refuse_unknown(list(fields), known)
    # `qprune.formats` would take a string for a path on this machine.
    if not isinstance(predictions := fields.get("predictions"), dict):
        raise InputError('predictions must be an object: {"<model>": [one value per row]}.')
    for model, values in predictions.items():
        if not isinstance(values, list):
            raise InputError(f"predictions[{model!r}] must be a list, with one value per row.")
    return validate(JobWithDatasetBody, fields)


def json_fields(body: Body) -> dict[str, Any]:
    """The object in a body that must be JSON."""
    if not (body.is_form or body.parts[0].size):
        raise InputError("The body is empty. Send JSON, or files as multipart/form-data.")
    if not _is_json(body):
        raise ProblemError(
            Kind.UNSUPPORTED_MEDIA_TYPE,
            f"The body's Content-Type is {body.media_type!r}. Send application/json, or, if the "
            "route takes files, multipart/form-data: curl -F predictions=@oof.csv",
        )
    data = body.read(body.parts[0])
    if data.startswith(_GZIP_MAGIC):
        raise InputError("The body is gzipped. Add the header 'Content-Encoding: gzip'.")
    fields = parse_object(data, "The body")
    if not isinstance(fields.get("labels"), list | None):
        raise InputError("labels must be a list, with one label per row.")
    # Generated clients send null for what they leave out.
    return {k: v for k, v in fields.items() if v is not None or k not in _NULL_IS_ABSENT}


def _is_json(body: Body) -> bool:
    # `curl -d` and `fetch` send JSON under these types unless told otherwise.
    if body.media_type in ("", "application/x-www-form-urlencoded", "text/plain"):
        return body.read(body.parts[0], 256).decode("utf-8-sig", "replace").lstrip().startswith("{")
    return body.media_type == "application/json" or body.media_type.endswith("+json")


def _refuse_unknown(names: list[str], known: Sequence[str]) -> None:
    if "job" in known and (loose := [name for name in names if name in Spec.model_fields]):
        raise InputError(
            f"The body has {listing(loose)} at the top level, next to the data. "
            f"Put the job's settings under 'job', as JSON: {{\"{loose[0]}\": …}}"
        )
    for name in names:
        if name not in known:
            raise unknown("The body", "field", name, known)


def _file(body: Body, part: Part) -> File:
    if part.filename is None and part.size < 1000 and b"\n" not in (text := body.read(part)):
        raise InputError(
            f"{part.name} holds the text {text[:80].decode(errors='replace')!r}, not a file. "
            f"With curl, put @ before the path: -F {part.name}=@<path>"
        )
    return File(part.filename or part.name, body.open(part))
