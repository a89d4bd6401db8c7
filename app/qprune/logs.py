"""Logs for every process: one line a record, with request and job ids, and without secrets."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote, unquote

import structlog
from structlog.typing import EventDict

from qprune.settings import Settings
from qprune.text import visible

_HIDDEN = "***"
_PASSWORD = re.compile(r"(://[^\s:/]*:)(\S{1,500})(?=@)|(password=)([^\s&]+)")
# A shorter one is hidden only where it stands as a password: "qprune" is also a word.
_SHORTEST_BARE_PASSWORD = 8
_PLAIN = re.compile(r"[\w./:{}*-]+", re.ASCII)


def configure(settings: Settings) -> None:
    """Send this process's records and warnings to stderr.

    A record's fields are the keys of its `extra`, and those of structlog's `bound_contextvars`.
    """
    as_json = settings.log_format == "json" or (
        settings.log_format == "auto" and not sys.stderr.isatty()
    )
    processors: list[structlog.typing.Processor] = [
        # First, since `event` is also a field of ours.
        structlog.processors.EventRenamer("message"),
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.ExtraAdder(),
        structlog.processors.format_exc_info,
        partial(_public_fields, _secrets(settings)),
        structlog.processors.JSONRenderer() if as_json else _render_text,
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("qprune", "qprune_worker", "uvicorn.error"):
        logging.getLogger(name).setLevel(settings.log_level.upper())


def _public_fields(secrets: list[str], _logger: object, level: str, event: EventDict) -> EventDict:
    record = event["_record"]
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    fields = {
        name: _redact(value, secrets)
        for name, value in event.items()
        # Uvicorn repeats its message in colour.
        if value is not None and name not in ("_record", "_from_structlog", "color_message")
    }
    return {"time": time, "level": level, "logger": record.name, "message": "", **fields}


def _render_text(_logger: object, _level: str, event: EventDict) -> str:
    """structlog's console renderer would let a line break in a message forge a record."""
    head = [event.pop("time"), event.pop("level").upper(), f"{event.pop('logger')}:"]
    message, exception = event.pop("message"), event.pop("exception", "")
    pairs = (f"{name}={_quoted(str(value))}" for name, value in event.items())
    line = " ".join([*head, visible(message), *pairs])
    return "\n    ".join([line, *map(visible, exception.splitlines())])


def _redact(value: object, secrets: list[str]) -> object:
    if isinstance(value, int | float):
        return value
    text = str(value)
    for secret in secrets:
        text = text.replace(secret, _HIDDEN)
    return _PASSWORD.sub(lambda found: (found[1] or found[3]) + _HIDDEN, text)


def _secrets(settings: Settings) -> list[str]:
    keys = [*settings.tenants_by_key, *settings.webhook_secrets]
    passwords = [os.environ.get("PGPASSWORD", "")]
    for url in (settings.database_url, settings.broker_url):
        passwords += [found[2] or found[4] for found in _PASSWORD.finditer(url or "")]
    # A later @, in a socket's path or in a parameter, makes the match run past the password.
    passwords += [word.partition("@")[0] for word in passwords]
    secrets = keys + [word for word in passwords if len(word) >= _SHORTEST_BARE_PASSWORD]
    forms = {form for s in secrets for form in (s, unquote(s), quote(s, safe="")) if form}
    # The longest first, in case one holds another.
    return sorted(forms, key=len, reverse=True)


def _quoted(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
