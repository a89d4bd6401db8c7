"""What FastAPI cannot infer for the OpenAPI document: the bodies, the problems and the keys."""

from typing import Any

from pydantic.json_schema import models_json_schema

from qprune.api import schemas
from qprune.api.errors.problems import Kind, Problem, documented
from qprune.api.openapi.examples import EXAMPLES
from qprune.engine.spec.methods import catalogue

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": "One of the server's `QPRUNE_API_KEYS`, if it has any.",
}


def _json_part(name: str) -> Json:
    return {
        "type": "string",
        "description": f"`{name}` as JSON, sent as text or as a file.",
        "contentMediaType": "application/json",
        "contentSchema": {"$ref": _REFERENCE.format(model=name)},
        "default": "{}",
    }


def _request(bodies: list[str], parts: Json, raw: Json | None = None) -> Json:
    """The first of a form's `parts` is required. Without any, the route takes no form."""
    references = [{"$ref": _REFERENCE.format(model=name)} for name in bodies]
    content: Json = {
        "application/json": {
            "schema": {"oneOf": references} if len(references) > 1 else references[0],
            "examples": {name: {"value": EXAMPLES[name]} for name in bodies},
        }
    }
    if parts:
        form = {"type": "object", "properties": parts, "required": list(parts)[:1]}
        content["multipart/form-data"] = {"schema": form | {"additionalProperties": False}}
    return {"requestBody": {"required": True, "content": content | (raw or {})}}


def _csv(example: str) -> Json:
    return {"text/csv": {"schema": {"type": "string"}, "example": example}}


_LABELS, _JOB = {"labels": _FILE}, {"job": _json_part("Spec")}
_OPTIONS = {"options": _json_part("Options")}
_ROWS = {"predictions": {"type": "array", "items": _FILE, "minItems": 1}} | _OPTIONS
_NEW_ROWS = _csv("id,forest,boosting,linear\na17,0.7,0.9,0.6\na18,0.1,0.4,0.2\n")
_ANSWER = _csv("id,prediction,probability_no,probability_yes\na17,yes,0.35,0.65\n")

DATASET_REQUEST = _request(["DatasetBody"], _ROWS | _LABELS)
JOB_REQUEST = _request(["JobWithDatasetBody", "JobBody"], _ROWS | _LABELS | _JOB)
ADDITION_REQUEST = _request(["JobWithDatasetBody"], _ROWS | _LABELS | _JOB)
LABELS_REQUEST = _request(["LabelsBody"], _LABELS | _OPTIONS | _JOB)
PROMOTE_REQUEST = _request(["PromoteBody"], {})
PREDICT_REQUEST = _request(
    ["PredictBody"], _ROWS, _NEW_ROWS | {"application/octet-stream": {"schema": _FILE}}
) | {"responses": {"200": {"content": _ANSWER}}}


def completed(document: Json) -> Json:
    """With the requests' schemas, every body's example, the keys, and the problems."""
    bodies = [model for name, model in vars(schemas).items() if name.endswith("Body")]
    _, requests = models_json_schema([(m, "validation") for m in bodies], ref_template=_REFERENCE)
    known = document["components"]["schemas"]
    for name, schema in requests["$defs"].items():
        _nest_defaults(known.setdefault(name, schema))
    known["Problem"] = Problem.model_json_schema()
    for name, example in {**EXAMPLES, "Catalogue": catalogue().model_dump(mode="json")}.items():
        known[name]["examples"] = [example]
    document["components"]["securitySchemes"] = {"key": _KEY}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            _complete_operation(path, operation)
    # FastAPI's own answer to invalid input, which a problem has replaced on every route.
    del known["HTTPValidationError"], known["ValidationError"]
    return document


def _complete_operation(path: str, operation: Json) -> None:
    """Add the answers that follow from what a route takes. It declares any others itself."""
    responses = operation["responses"]
    takes = {parameter["name"].lower() for parameter in operation.get("parameters", ())}
    kinds = [Kind.FORBIDDEN]
    if path.startswith("/v1/"):
        operation["security"] = [{"key": []}]
        responses |= documented(Kind.UNAUTHORIZED, Kind.INVALID_INPUT, Kind.UNAVAILABLE)
    if "{" in path:
        kinds.append(Kind.NOT_FOUND)
    if "requestBody" in operation or "idempotency-key" in takes:
        kinds += [Kind.STALLED, Kind.TOO_LARGE, Kind.UNSUPPORTED_MEDIA_TYPE]
    if "idempotency-key" in takes:
        kinds.append(Kind.NOT_READY)
    if "202" in responses:
        kinds.append(Kind.TOO_MANY_JOBS)
    if "if-match" in takes:
        kinds.append(Kind.PRECONDITION_FAILED)
    if "if-none-match" in takes:
        responses["304"] = {"description": "The answer is still the one in If-None-Match"}
    operation["responses"] = dict(sorted((documented(*kinds) | responses).items()))


def _nest_defaults(schema: Json) -> None:
    """openapi-typescript takes a field with a `default` for required, unless that is a level down.

    It is right to do so in a schema that only answers use, so this is for those of requests.
    """
    for field in schema.get("properties", {}).values():
        if field.get("default") is None:
            field.pop("default", None)
        else:
            keys = [key for key in field if key not in ("title", "description")]
            field["anyOf"] = [{key: field.pop(key) for key in keys}]
