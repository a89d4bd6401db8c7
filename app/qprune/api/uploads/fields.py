"""The fields of a body, which are the same whether it is JSON or a form."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from qprune.api.errors.problems import Kind, ProblemError
from qprune.api.errors.validation import parse_object, validate
from qprune.api.uploads.multipart import Body, Part
from qprune.errors import InputError, listing, unknown
from qprune.formats.options import Options
from qprune.formats.tables.table import File
from qprune.spec import Spec
from qprune.text import check_text

DATASET_FIELDS = ("predictions", "labels", "options")
JOB_FIELDS = (*DATASET_FIELDS, "job")
_NULL_IS_ABSENT = (*JOB_FIELDS, "dataset_id")
_GZIP_MAGIC = b"\x1f\x8b"


class Upload(BaseModel):
    """The data as it came: from JSON as a dictionary and a list, from a form as files."""

    predictions: Any = None
    labels: Any = None
    options: Options = Field(default_factory=Options)
    job: Spec = Field(default_factory=Spec)


def read_upload(body: Body, known: Sequence[str]) -> Upload:
    """A body that may have the `known` fields, and must have the first."""
    if not body.is_form:
        return json_upload(json_fields(body), known)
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
    return validate(Upload, fields)


def json_upload(fields: dict[str, Any], known: Sequence[str]) -> Upload:
    """Check what `json_fields` gave, which may have the `known` fields."""
    _refuse_unknown(list(fields), known)
    # `qprune.formats` would take a string for a path on this machine.
    if not isinstance(predictions := fields.get("predictions"), dict):
        raise InputError('predictions must be an object: {"<model>": [one value per row]}.')
    for model, values in predictions.items():
        if not isinstance(values, list):
            raise InputError(f"predictions[{model!r}] must be a list, with one value per row.")
    return validate(Upload, fields)


def json_fields(body: Body) -> dict[str, Any]:
    """The object in a body that must be JSON."""
    if not (body.is_form or body.parts[0].size):
        raise InputError("The body is empty. Send JSON, or files as multipart/form-data.")
    if not is_json(body):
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


def is_json(body: Body) -> bool:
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
