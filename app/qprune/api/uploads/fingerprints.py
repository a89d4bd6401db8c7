"""A digest of a request that is the same however a client encodes its repeat."""

import hashlib
import json
from contextlib import suppress

from qprune.api.errors.validation import parse_object
from qprune.api.uploads.multipart import Body, FormField
from qprune.errors import InputError

# Parsing more than this, only to compare it, would hold up other requests.
_PARSED_BYTES = 1 << 18


def fingerprint(route: str, body: Body) -> str:
    """Ignores a form's boundary and its fields' order, and how small JSON is laid out."""
    fields = sorted(body.fields, key=lambda field: field.name)
    return hashlib.sha256(json.dumps([route, *map(_identity, fields)]).encode()).hexdigest()


def _identity(field: FormField) -> object:
    try:
        if field.name in ("", "options", "job") and field.size <= _PARSED_BYTES:
            with suppress(InputError):
                return [field.name, _canonical(field.stream.read())]
        field.stream.seek(0)
        digest = hashlib.file_digest(field.stream, "sha256")
        # A file's name may be its model's.
        return [field.name, field.filename, digest.hexdigest()]
    finally:
        field.stream.seek(0)


def _canonical(data: bytes) -> str:
    fields = parse_object(data, "The body")
    if isinstance(models := fields.get("predictions"), dict):
        # The models' order is field of the data.
        fields["predictions"] = {"models": list(models.items())}
    return json.dumps(fields, sort_keys=True)
