"""What routes are given: the service's resources, the tenant and the shared query parameters."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cache, cached_property
from inspect import signature
from typing import Annotated, get_args

from fastapi import Depends, Header, Query, Request, params
from pydantic import BeforeValidator

from qprune.api.polling.changes import Changes
from qprune.api.polling.polls import Polls
from qprune.api.polling.qtables import QTables
from qprune.api.uploads.admission import Uploads
from qprune.errors import unknown
from qprune.formats.tables.caps import Caps
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.workers import Workers


@dataclass(frozen=True)
class Resources:
    """What lives as long as the app."""

    settings: Settings
    db: Database
    workers: Workers
    changes: Changes
    q_tables: QTables
    caps: Caps

    @cached_property
    def polls(self) -> Polls:
        return Polls(self.db)

    @cached_property
    def uploads(self) -> Uploads:
        tenants = set(self.settings.tenants_by_key.values())
        return Uploads(self.settings.max_parallel_uploads, len(tenants), self.caps.bytes)


# These are coroutines because FastAPI would give a plain function a thread.
async def _service(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


async def _tenant(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


async def _until_answered() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as stack:
        yield stack


@cache
def _query_parameters(endpoint: Callable[..., object]) -> list[str]:
    """Those of a route's parameters that have a default, and are no header."""
    return [
        name
        for name, parameter in signature(endpoint).parameters.items()
        if parameter.default is not parameter.empty
        and not any(isinstance(part, params.Header) for part in get_args(parameter.annotation))
    ]


async def refuse_unknown_query(request: Request) -> None:
    """A misspelt filter must not pass for no filter."""
    known = _query_parameters(request.scope["endpoint"])
    for name in request.query_params:
        if name not in known:
            raise unknown("The query", "parameter", name, known)


def _unquoted(key: str) -> str:
    """The header's standard form is a quoted string, and most clients send it bare."""
    quoted = re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', key)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else key


Service = Annotated[Resources, Depends(_service)]
Tenant = Annotated[str, Depends(_tenant)]
UntilAnswered = Annotated[AsyncExitStack, Depends(_until_answered)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Any unique text. A repeat with the same key returns what the first created.",
    ),
    BeforeValidator(_unquoted),
]
Limit = Annotated[
    int,
    Query(ge=1, le=10_000, description="The page size. A page of large items may be shorter."),
]
Cursor = Annotated[str | None, Query(description="The `next` value of the previous page.")]
Wait = Annotated[
    float, Query(ge=0, le=60, allow_inf_nan=False, description="How many seconds to wait, at most.")
]
