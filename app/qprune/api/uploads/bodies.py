"""The POST bodies, as JSON, a form or a file, read into the engine's types.

Everything here blocks, so routes call it in a thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from qprune.api.errors.problems import ProblemError
from qprune.api.errors.validation import Model, parse_object, validate
from qprune.api.schemas import DatasetBody, JobBody, JobWithDatasetBody, LabelsBody, PredictBody
from qprune.api.uploads.multipart import MULTIPART, Body, FormField
from qprune.engine.recipe import Recipe
from qprune.errors import InputError, listing, unknown
from qprune.formats.assembly.library import Reading
from qprune.formats.growth import Addition, Growth
from qprune.formats.growth.corrections import correct_labels
from qprune.formats.growth.parent import Parent, Revision
from qprune.formats.new_rows import NewRows
from qprune.formats.options import Options
from qprune.formats.pipeline import Reader, read_files, read_new_files, read_new_values, read_values
from qprune.formats.readers.objects import to_column
from qprune.formats.report import Report
from qprune.formats.row_keys import Keys
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import File, Table
from qprune.spec import Spec
from qprune.store.records import NewDataset
from qprune.store.revisions import first_dataset
from qprune.text import check_text

_DATASET_FIELDS = ("predictions", "labels", "options")
_NULL_IS_ABSENT = (*_DATASET_FIELDS, "job", "dataset_id")
_GZIP_MAGIC = b"\x1f\x8b"
_SUFFIXES = {"text/csv": ".csv", "text/tab-separated-values": ".tsv"}


@dataclass(frozen=True)
class Submission:
    """A spec, with the id of its dataset or the library that came with it."""

    spec: Spec
    source: str | NewDataset


@dataclass(frozen=True)
class Change:
    """What a request does to a dataset."""

    kind: Literal["rows", "models", "labels", "take_back"]
    batch_id: str | None = None
    """The batch whose labels are corrected, or that is taken back."""
    has_job: bool = False
    """Whether the body may hold a spec."""


def read_dataset(caps: Caps, body: Body, read: Reader | None = None) -> NewDataset:
    """The body of `POST /v1/datasets`."""
    if body.media_type == MULTIPART:
        return _from_form(_Form(body.fields, _DATASET_FIELDS), caps, read)
    return _from_json(validate(DatasetBody, _json(body)), caps, read)


def read_addition(
    parent: Parent, adds: Addition, has_job: bool, caps: Caps, body: Body
) -> tuple[Spec, Revision]:
    """The body of a request that adds models or rows."""
    if body.media_type == MULTIPART:
        form = _Form(body.fields, (*_DATASET_FIELDS, "job") if has_job else _DATASET_FIELDS)
        spec, growth = form.json("job", Spec), Growth(adds, parent, form.json("options", Options))
        reading = read_files(form.predictions(), form.labels(), growth.options, caps, growth.read)
    else:
        fields = validate(JobWithDatasetBody if has_job else DatasetBody, _json(body))
        spec = fields.job if isinstance(fields, JobWithDatasetBody) else Spec()
        growth, labels = Growth(adds, parent, fields.options), _labels(fields.labels)
        reading = read_values(
            _mapping(fields.predictions), labels, growth.options, caps, growth.read
        )
    return spec, _revision(reading)


def read_correction(parent: Parent, batch: int, caps: Caps, body: Body) -> tuple[Spec, Revision]:
    """The body of a request that corrects the labels of the batch at this position."""
    correct = partial(correct_labels, parent, batch)
    if body.media_type == MULTIPART:
        form = _Form(body.fields, ("labels", "options", "job"))
        if (file := form.labels()) is None:
            raise InputError("The form has no 'labels'. Attach a file: curl -F labels=@right.csv")
        spec = form.json("job", Spec)
        return spec, _revision(
            read_files([file], None, form.json("options", Options), caps, correct)
        )
    fields = validate(LabelsBody, _json(body))
    labels, ids = _labels(fields.labels) or [], fields.ids
    if ids is not None and (not isinstance(ids, list) or len(ids) != len(labels)):
        raise InputError("ids must be a list, with one id for each label.")
    roles: Keys = {} if ids is None else {"id": to_column("The body", "ids", ids, caps)}
    table = Table("labels", [to_column("labels", "", labels, caps)], roles=roles)
    return fields.job, _revision(correct([table], [], Options(), Report(), caps))


def read_submission(caps: Caps, body: Body) -> Submission:
    """The body of `POST /v1/jobs`. The spec is read first, since that is cheap."""
    if body.media_type == MULTIPART:
        form = _Form(body.fields, (*_DATASET_FIELDS, "job"))
        return Submission(form.json("job", Spec), _from_form(form, caps))
    fields = _json(body)
    if "dataset_id" in fields:
        if extra := [name for name in (*_DATASET_FIELDS, "job") if name in fields]:
            raise InputError(
                f"The body has both 'dataset_id' and {listing(extra)}. Send either 'dataset_id' "
                "with the spec's fields beside it, or the data with the spec under 'job'."
            )
        dataset_id = validate(JobBody, fields).dataset_id
        del fields["dataset_id"]
        return Submission(validate(Spec, fields), dataset_id)
    if "predictions" not in fields:
        raise InputError("The body has no data. Add 'dataset_id', or 'predictions' and 'labels'.")
    _refuse_loose_spec(list(fields))
    whole = validate(JobWithDatasetBody, fields)
    return Submission(whole.job, _from_json(whole, caps))


def read_new_rows(recipe: Recipe, stored: Options, caps: Caps, body: Body) -> NewRows:
    """The body of `/predict`. Its options override those that the dataset was read with."""

    def merged(given: Options) -> Options:
        return stored.model_copy(update=given.overrides())

    if body.media_type == MULTIPART:
        form = _Form(body.fields, ("predictions", "options"))
        rows = read_new_files(
            form.predictions(), recipe, merged(form.json("options", Options)), caps
        )
    elif _is_json(body):
        fields = validate(PredictBody, _json(body))
        rows = read_new_values(_mapping(fields.predictions), recipe, merged(fields.options), caps)
    else:
        file = File("body" + _SUFFIXES.get(body.media_type, ""), body.fields[0].stream)
        rows = read_new_files([file], recipe, stored, caps)
    check_text("ids", rows.ids)
    return rows


class _Form:
    """A multipart body's fields. Each may come as text or as a file."""

    def __init__(self, fields: Sequence[FormField], known: Sequence[str]) -> None:
        if "job" in known:
            _refuse_loose_spec([field.name for field in fields])
        for field in fields:
            if field.name not in known:
                raise unknown("The form", "field", field.name, known)
            check_text(f"The name of a file in {field.name!r}", field.filename)
        # A browser sends an input that was left blank as an empty field.
        self._fields = [field for field in fields if field.size or field.filename]

    def predictions(self) -> list[File]:
        files = [_file(field) for field in self._fields if field.name == "predictions"]
        if not files:
            raise InputError(
                "The form has no 'predictions'. Attach a file: curl -F predictions=@oof.csv"
            )
        return files

    def labels(self) -> File | None:
        field = self._single("labels")
        return _file(field) if field else None

    def json(self, name: str, model: type[Model]) -> Model:
        field = self._single(name)
        return validate(model, parse_object(field.stream.read(), name) if field else {}, name)

    def _single(self, name: str) -> FormField | None:
        fields = [field for field in self._fields if field.name == name]
        if len(fields) > 1:
            raise InputError(f"The form has {len(fields)} parts named {name!r}. Send one.")
        return fields[0] if fields else None


def _file(field: FormField) -> File:
    if field.filename is None and field.size < 1000:
        text = field.stream.read()
        field.stream.seek(0)
        if b"\n" not in text:
            raise InputError(
                f"{field.name} holds the text {text[:80].decode(errors='replace')!r}, not a file. "
                f"With curl, put @ before the path: -F {field.name}=@<path>"
            )
    return File(field.filename or field.name, field.stream)


def _refuse_loose_spec(fields: Sequence[str]) -> None:
    if loose := [name for name in fields if name in Spec.model_fields]:
        raise InputError(
            f"The body has {listing(loose)} at the top level, next to the data. "
            f"Put the job's settings under 'job', as JSON: {{\"{loose[0]}\": …}}"
        )


def _from_form(form: _Form, caps: Caps, read: Reader | None = None) -> NewDataset:
    options = form.json("options", Options)
    return _storable(read_files(form.predictions(), form.labels(), options, caps, read))


def _from_json(body: DatasetBody, caps: Caps, read: Reader | None = None) -> NewDataset:
    labels = _labels(body.labels)
    reading = read_values(_mapping(body.predictions), labels, body.options, caps, read)
    return _storable(reading)


def _labels(labels: object) -> list[Any] | None:
    if not isinstance(labels, list | None):
        raise InputError("labels must be a list, with one label per row.")
    return labels


def _mapping(predictions: object) -> dict[str, Any]:
    # `qprune.formats` would take a string for a path on this machine.
    if not isinstance(predictions, dict):
        raise InputError('predictions must be an object: {"<model>": [one value per row]}.')
    for model, values in predictions.items():
        if not isinstance(values, list):
            raise InputError(f"predictions[{model!r}] must be a list, with one value per row.")
    return predictions


def _check_texts(reading: Reading) -> None:
    check_text("models", reading.library.models)
    check_text("classes", reading.library.classes)
    check_text("options", reading.options.model_dump())
    check_text("report", reading.report.model_dump())


def _revision(reading: Reading) -> Revision:
    assert isinstance(reading, Revision)
    _check_texts(reading)
    return reading


def _storable(reading: Reading) -> NewDataset:
    _check_texts(reading)
    return first_dataset(reading)


def _is_json(body: Body) -> bool:
    if body.media_type == "application/json" or body.media_type.endswith("+json"):
        return True
    # `curl -d` and `fetch` send JSON under these types unless told otherwise.
    if body.media_type not in ("", "application/x-www-form-urlencoded", "text/plain"):
        return False
    stream = body.fields[0].stream
    start = stream.read(256)
    stream.seek(0)
    return start.decode("utf-8-sig", "replace").lstrip().startswith("{")


def _json(body: Body) -> dict[str, Any]:
    if not body.fields[0].size:
        raise InputError("The body is empty. Send JSON, or files as multipart/form-data.")
    if not _is_json(body):
        raise ProblemError(
            "unsupported-media-type",
            f"The body's Content-Type is {body.media_type!r}. Send application/json, or files as "
            "multipart/form-data: curl -F predictions=@oof.csv",
        )
    data = body.fields[0].stream.read()
    if data.startswith(_GZIP_MAGIC):
        raise InputError("The body is gzipped. Add the header 'Content-Encoding: gzip'.")
    fields = parse_object(data, "The body")
    # Generated clients send null for what they leave out.
    return {k: v for k, v in fields.items() if v is not None or k not in _NULL_IS_ABSENT}
