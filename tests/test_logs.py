"""A record is one line, carries its ids, and holds no secret."""

import json
import logging
from contextlib import contextmanager

import pytest
from structlog.contextvars import bound_contextvars

from qprune import logs
from qprune.settings import Settings
from tests.receivers import SECRET

log = logging.getLogger("qprune.example")
HOSTILE = 'a\nb\r\x1b[31m\u2028"\ud800'


@contextmanager
def configured(**settings):
    loggers = [logging.getLogger(name) for name in ("", "qprune", "qprune_worker", "uvicorn.error")]
    handlers, levels = logging.root.handlers[:], [logger.level for logger in loggers]
    logging.root.handlers.clear()
    logs.configure(Settings(**settings))
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.root.handlers[:] = handlers
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def test_off_a_terminal_a_record_is_json_with_the_ids_around_it(capsys):
    with configured():
        with bound_contextvars(request_id="r1"), bound_contextvars(job_id="job_1"):
            log.info("Got %s", HOSTILE, extra={"status": 200, "event": "ended"})
        log.warning("After.")
    inside, after = map(json.loads, capsys.readouterr().err.splitlines())
    assert inside.pop("time").endswith("+00:00")
    assert inside == {
        "level": "info",
        "logger": "qprune.example",
        "message": f"Got {HOSTILE}",
        "request_id": "r1",
        "job_id": "job_1",
        "status": 200,
        "event": "ended",
    }
    assert set(after) == {"time", "level", "logger", "message"}


def test_a_name_cannot_forge_a_line_of_text(capsys):
    with configured(log_format="text"):
        log.info("Got %s", HOSTILE, extra={"job_id": "job_1", "tenant": HOSTILE})
        log.error("Failed.", exc_info=ValueError(HOSTILE))
    first, second, *traceback = capsys.readouterr().err.splitlines()
    assert r"INFO qprune.example: Got a\nb\r\x1b[31m" in first
    assert r'job_id=job_1 tenant="a\nb' in first
    assert second.endswith("Failed.")
    assert traceback
    assert all(line.startswith("    ") and line.isprintable() for line in traceback)


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_no_key_or_password_is_written(capsys, monkeypatch, log_format):
    monkeypatch.setenv("PGPASSWORD", "SECRET-of-libpq")
    settings = {
        "api_keys": 'acme:SECRET"key, zeta:SECRET:two',
        "database_url": "postgresql://me:SECRET%2Fdb@127.0.0.1/jobs",
        "broker_url": "redis://:SECRET@127.0.0.1/0",
    }
    text = " ".join([*settings.values(), "SECRET/db SECRET-of-libpq ?password=SECRET&next"])
    with configured(log_format=log_format, **settings), bound_contextvars(request_id=text):
        log.error("%s", text, exc_info=ValueError(text), extra={"detail": ValueError(text)})
    written = capsys.readouterr().err
    assert "SECRET" not in written
    assert written.count("postgresql://me:***@127.0.0.1/jobs") == 4


@pytest.mark.parametrize(
    "rest",
    [
        "me:SECRET-word@a:5432,b:5433/jobs?application_name=me@home",
        "me@corp:SECRET-word@%2Fvar%2Frun%2Fpostgresql/jobs",
        "/jobs?host=/var/run/postgresql&password=SECRET-word",
    ],
)
def test_the_password_is_hidden_in_each_form_of_url(capsys, rest):
    with configured(database_url=f"postgresql://{rest}"):
        log.warning("postgresql://%s has SECRET-word", rest)
    written = capsys.readouterr().err
    assert "SECRET" not in written
    assert "has ***" in written


def test_the_warning_level_leaves_out_the_rest(capsys):
    with configured(log_level="warning"):
        log.info("Routine.")
        log.warning("Trouble.")
    assert json.loads(capsys.readouterr().err)["message"] == "Trouble."


def test_the_webhook_secret_is_hidden(capsys):
    with configured(webhook_secret=f"whsec_{'A' * 32},{SECRET}"):
        log.warning("Signing with %s.", SECRET)
    assert "Signing with whsec_***." in capsys.readouterr().err
