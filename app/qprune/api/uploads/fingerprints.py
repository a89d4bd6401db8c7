"""A digest of a request that is the same however a client encodes its repeat."""

import hashlib
import json
from contextlib import suppress

from qprune.api.errors.validation import parse_object
from qprune.api.uploads.multipart import Body, Part
from qprune.errors import InputError

# Parsing more than this, only to compare it, would hold up other requests.
_PARSED_BYTES = 1 << 18


def fingerprint(route: str, body: Body) -> str:
    """Ignores a form's boundary and its fields' order, and how small JSON is laid out."""
    parts = sorted(body.parts, key=lambda part: part.field)
    return hashlib.sha256(json.dumps([route, *map(_identity, parts)]).encode()).hexdigest()


def _identity(part: Part) -> object:
    try:
        if part.field in ("", "options", "job") and part.size <= _PARSED_BYTES:
            with suppress(InputError):
                return [part.field, _canonical(part.stream.read())]
        part.stream.seek(0)
        digest = hashlib.sha256()
        while block := part.stream.read(1 << 20):
            digest.update(block)
        # A file's name may be its model's.
        return [part.field, part.filename, digest.hexdigest()]
    finally:
        part.stream.seek(0)


def _canonical(data: bytes) -> str:
    fields = parse_object(data, "The body")
    if isinstance(models := fields.get("predictions"), dict):
        # The models' order is part of the data.
        fields["predictions"] = {"models": list(models.items())}
    return json.dumps(fields, sort_keys=True)
