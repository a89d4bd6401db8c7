"""What routes are given: the service's resources, the caller and the shared query parameters."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Request

from qprune.api.monitoring.probes import Probe
from qprune.api.polling.etags import IfMatch, WithETag
from qprune.api.polling.polls import Polls
from qprune.api.polling.qtables import QTables
from qprune.api.uploads.admission import Uploads
from qprune.errors import InputError, unknown
from qprune.formats.tables.caps import Caps
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.statistics import read_statistics
from qprune.workers import Workers, WorkersStatus

_CAPS = ("unpacked_bytes", "files", "nesting", "models", "rows", "classes", "cells", "name_length")


class Resources:
    """What lives as long as the app."""

    def __init__(self, settings: Settings, db: Database, workers: Workers) -> None:
        self.settings, self.db, self.workers = settings, db, workers
        caps = {name: getattr(settings, f"max_{name}") for name in _CAPS}
        self.caps = Caps(bytes=settings.max_upload_bytes, **caps)
        tenants = set(settings.tenants_by_key.values())
        self.uploads = Uploads(settings.max_parallel_uploads, len(tenants), self.caps.bytes)
        self.polls = Polls(db)
        self.q_tables = QTables(db)
        self.is_database_down = Probe[bool | None](db.ping, otherwise=True)
        self.statistics = Probe(lambda: read_statistics(db), otherwise=None)
        if settings.broker_url:
            silent = WorkersStatus(mode="distributed", broker="down", workers=0)
        else:
            silent = WorkersStatus(mode="embedded", broker=None, workers=0)
        self.workers_status = Probe(workers.status, otherwise=silent)


class _Caller(NamedTuple):
    """Who asks, and of which service."""

    tenant: str
    db: Database
    service: Resources


# These are coroutines because FastAPI would give a plain function a thread.
async def _service(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


async def _caller(request: Request) -> _Caller:
    service = await _service(request)
    return _Caller(request.state.tenant, service.db, service)


async def refuse_ignored_input(request: Request) -> None:
    """A misspelt filter must not pass for no filter, nor an untested precondition as true."""
    query, takes_if_match = _inputs(request.scope["endpoint"])
    for name in request.query_params:
        if name not in query:
            raise unknown("The query", "parameter", name, query)
    if "If-Match" in request.headers and not takes_if_match:
        raise InputError("This route cannot test If-Match, so it did nothing. Leave it out.")
    for name in ("If-None-Match", "If-Unmodified-Since"):
        if name in request.headers and request.method != "GET":
            raise InputError(f"A write cannot test {name}, so it did nothing. Leave it out.")


@cache
def _inputs(endpoint: Callable[..., object]) -> tuple[list[str], bool]:
    """A route's query parameters, which are those with a default, and whether it tests If-Match."""
    parameters = signature(endpoint).parameters.values()
    query = [each.name for each in parameters if each.default is not each.empty]
    return query, any(each.annotation in (IfMatch, WithETag) for each in parameters)


Service = Annotated[Resources, Depends(_service)]
Caller = Annotated[_Caller, Depends(_caller)]
Limit = Annotated[
    int,
    Query(ge=1, le=10_000, description="The page size. A page of large items may be shorter."),
]
Cursor = Annotated[str | None, Query(description="The `next` value of the previous page.")]
Wait = Annotated[
    float, Query(ge=0, le=60, allow_inf_nan=False, description="How many seconds to wait, at most.")
]
