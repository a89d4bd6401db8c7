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
    parts = [_identity(body, part) for part in sorted(body.parts, key=lambda part: part.name)]
    return hashlib.sha256(json.dumps([route, *parts]).encode()).hexdigest()


def _identity(body: Body, part: Part) -> object:
    if part.name in ("", "options", "job") and part.size <= _PARSED_BYTES:
        with suppress(InputError):
            fields = parse_object(body.read(part), "The body")
            if isinstance(models := fields.get("predictions"), dict):
                # The models' order is part of the data.
                fields["predictions"] = {"models": list(models.items())}
            return [part.name, json.dumps(fields, sort_keys=True)]
    # A file's name may be its model's.
    return [part.name, part.filename, hashlib.file_digest(body.open(part), "sha256").hexdigest()]
