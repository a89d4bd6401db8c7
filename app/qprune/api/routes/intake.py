"""Requests that create a dataset or a job, which a repeat with the same key does not do again."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request, Response
from pydantic import BeforeValidator

from qprune.api.dependencies import Caller
from qprune.api.errors.validation import parse_object
from qprune.api.routes.submission import submit
from qprune.api.uploads.multipart import Body, Part
from qprune.errors import InputError
from qprune.resources import Dataset, Job
from qprune.spec import Spec
from qprune.store import datasets, jobs
from qprune.store.db.database import Database
from qprune.store.errors import KeyTakenError, ProjectGrewError, StorageQuotaError, UnavailableError
from qprune.store.idempotency import IdempotentRequest, find_created
from qprune.store.records import NewDataset, Precondition

T = TypeVar("T", Dataset, Job)
Create = Callable[[Body, IdempotentRequest | None], T]
Get = Callable[[Database, str, str], T]
# Parsing more than this, only to compare it, would hold up other requests.
_PARSED_BYTES = 1 << 18


def _unquoted(key: str) -> str:
    """The header's standard form is a quoted string, and most clients send it bare."""
    quoted = re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', key)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else key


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


@dataclass
class _Intake:
    """Receives a body, has a route's blocking `read` make sense of it, and stores the outcome."""

    request: Request
    response: Response
    caller: Caller
    key: IdempotencyKey = None

    async def dataset(self, read: Callable[[Body], NewDataset]) -> Dataset:
        """Store the dataset in the body."""

        def create(body: Body, once: IdempotentRequest | None) -> Dataset:
            return datasets.create_dataset(self.caller.db, self.caller.tenant, read(body), once)

        return await self._take("datasets", create, datasets.get_dataset)

    async def job(
        self,
        read: Callable[[Body], tuple[Spec, str | NewDataset]],
        if_match: Precondition | None,
        wait: float,
        takes_back: str | None = None,
    ) -> Job:
        """Queue the job in the body, and wait so many seconds for its end."""

        def create(body: Body, once: IdempotentRequest | None) -> Job:
            while True:  # Of requests that grow one dataset, one is stored and the rest go again.
                with suppress(ProjectGrewError):
                    return submit(self.caller, *read(body), once, if_match, takes_back)

        job = await self._take("jobs", create, jobs.get_job)
        if wait:
            # The job is stored, and a 503 would make its sender submit it again.
            with suppress(UnavailableError):
                return await self.caller.service.polls.wait(self.caller.tenant, job.id, wait)
        return job

    async def _take(self, collection: str, create: Create[T], get: Get[T]) -> T:
        tenant, db, service = self.caller
        root = f"{service.settings.path_prefix}/v1/"
        route = self.request.scope["path"].removeprefix(root)

        def use(body: Body) -> T:
            if self.key is None:
                return create(body, None)
            once = IdempotentRequest(self.key, _fingerprint(route, body))
            return create_once(db, tenant, once, partial(create, body, once), get)

        created = await service.uploads.take(self.request, use)
        self.response.headers["Location"] = f"{root}{collection}/{created.id}"
        return created


Intake = Annotated[_Intake, Depends()]


def create_once(
    db: Database, tenant: str, request: IdempotentRequest, create: Callable[[], T], get: Get[T]
) -> T:
    """Call `create`, unless the same request has already created something."""
    if (created := find_created(db, tenant, request)) is None:
        try:
            return create()
        except (KeyTakenError, StorageQuotaError):  # The first request may have taken the room.
            if (created := find_created(db, tenant, request)) is None:
                raise
    return get(db, tenant, created)


def _fingerprint(route: str, body: Body) -> str:
    """A digest that ignores a form's boundary and order, and how small JSON is laid out."""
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
