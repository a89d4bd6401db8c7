"""What FastAPI cannot infer for the OpenAPI document: the bodies that routes read themselves."""

from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import models_json_schema

from qprune.api.errors.problems import ProblemDetails, documented
from qprune.api.openapi.examples import EXAMPLES
from qprune.api.schemas import DatasetBody, JobBody, JobWithDatasetBody, LabelsBody, PredictBody
from qprune.engine.spec.methods import catalogue

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}


def _reference(name: str) -> Json:
    return {"$ref": _REFERENCE.format(model=name)}


def _json_part(name: str) -> Json:
    return {
        "type": "string",
        "description": f"`{name}` as JSON, sent as text or as a file.",
        "contentMediaType": "application/json",
        "contentSchema": _reference(name),
        "default": "{}",
    }


def _request(bodies: list[str], parts: Json, raw: Json | None = None) -> Json:
    """The first of a form's `parts` is required."""
    references = [_reference(name) for name in bodies]
    form = {
        "type": "object",
        "properties": parts,
        "required": [next(iter(parts))],
        "additionalProperties": False,
    }
    content = {
        "application/json": {
            "schema": {"oneOf": references} if len(references) > 1 else references[0],
            "examples": {name: {"value": EXAMPLES[name]} for name in bodies},
        },
        "multipart/form-data": {"schema": form},
        **(raw or {}),
    }
    return {"requestBody": {"required": True, "content": content}}


_ROWS = {
    "predictions": {"type": "array", "items": _FILE, "minItems": 1},
    "options": _json_part("Options"),
}
_LABELS, _JOB = {"labels": _FILE}, {"job": _json_part("Spec")}
DATASET_REQUEST = _request(["DatasetBody"], _ROWS | _LABELS)
JOB_REQUEST = _request(["JobWithDatasetBody", "JobBody"], _ROWS | _LABELS | _JOB)
ADDITION_REQUEST = _request(["JobWithDatasetBody"], _ROWS | _LABELS | _JOB)
LABELS_REQUEST = _request(["LabelsBody"], _LABELS | {"options": _ROWS["options"]} | _JOB)
PREDICT_REQUEST = _request(
    ["PredictBody"],
    _ROWS,
    {
        "text/csv": {
            "schema": {"type": "string"},
            "example": "id,forest,boosting,linear\na17,0.7,0.9,0.6\na18,0.1,0.4,0.2\n",
        },
        "application/octet-stream": {"schema": _FILE},
    },
)
CSV_PREDICTIONS = {
    "content": {
        "text/csv": {
            "schema": {"type": "string"},
            "example": "id,prediction,probability_no,probability_yes\na17,yes,0.35,0.65\n",
        }
    }
}


def complete(document: Json) -> None:
    """Add the schemas that only the above refer to, every body's example, and the keys."""
    models = (DatasetBody, JobBody, JobWithDatasetBody, LabelsBody, PredictBody)
    _, added = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    schemas = document["components"]["schemas"]
    for name, schema in added["$defs"].items():
        schemas.setdefault(name, schema)
    schemas["Problem"] = ProblemDetails.model_json_schema()
    for name, example in {**EXAMPLES, "Catalogue": catalogue().model_dump(mode="json")}.items():
        schemas[name]["examples"] = [example]
    _describe_auth(document)
    _nest_request_defaults(document)


def _nest_request_defaults(document: Json) -> None:
    """openapi-typescript takes a field with a `default` for required, unless that is a level down.

    It is right to do so in a schema that only answers use, so those are left alone.
    """
    schemas = document["components"]["schemas"]
    operations = [each for path in document["paths"].values() for each in path.values()]
    waiting = set(_referenced([operation.get("requestBody") for operation in operations]))
    done: set[str] = set()
    while waiting:
        done.add(name := waiting.pop())
        waiting |= set(_referenced(schemas[name])) - done
        for field in schemas[name].get("properties", {}).values():
            if field.get("default") is None:
                field.pop("default", None)
            else:
                keys = [key for key in field if key not in ("title", "description")]
                field["anyOf"] = [{key: field.pop(key) for key in keys}]


def _referenced(part: object) -> Iterator[str]:
    """The names of the schemas that a part of the document refers to."""
    if isinstance(part, dict):
        if "$ref" in part:
            yield part["$ref"].rpartition("/")[2]
        part = list(part.values())
    if isinstance(part, list):
        for item in part:
            yield from _referenced(item)


def _describe_auth(document: Json) -> None:
    # Middleware does these checks, so no route declares them.
    document["components"]["securitySchemes"] = {
        "key": {
            "type": "http",
            "scheme": "bearer",
            "description": "One of the server's `QPRUNE_API_KEYS`, if it has any.",
        }
    }
    for path, operations in document["paths"].items():
        for operation in operations.values():
            refusals = documented("forbidden")
            if path.startswith("/v1/"):
                operation["security"] = [{"key": []}]
                refusals |= documented("unauthorized")
            operation["responses"] |= {str(status): entry for status, entry in refusals.items()}
