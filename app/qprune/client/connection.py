"""Requests to a server, with a bounded number of retries for transient faults."""

import random
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from qprune.client.errors import (
    NotReadyError,
    ServerError,
    TooManyJobsError,
    UnavailableError,
    UnreachableError,
    error_of,
    foreign_answer,
)
from qprune.errors import InputError

Answer = TypeVar("Answer", bound=BaseModel)

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60
_CONNECT_SECONDS = 10


class Connection:
    """Every request here is safe to repeat: those that create carry an idempotency key."""

    def __init__(
        self, url: str, api_key: str | None, retries: int, timeout: float, trust_env: bool
    ) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise InputError(f"{url!r} is not a server's URL. Give one like http://localhost:8000.")
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(
                "The API key has a character that is not printable ASCII. Copy it again."
            )
        self._retries = retries
        self._http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            trust_env=trust_env,
        )

    def close(self) -> None:
        self._http.close()

    def ask(
        self, answer: type[Answer], method: str, path: str, body: Any = None, **query: Any
    ) -> Answer:
        """Make a request that changes nothing more if it is repeated. `body` is sent as JSON."""
        given = {name: value for name, value in query.items() if value is not None}
        return _parse(answer, self._send(method, path, params=given, json=body))

    def text(self, path: str, **query: Any) -> str:
        """Fetch an answer that is a file's text."""
        return self._send("GET", path, params=query).text

    def create(
        self,
        answer: type[Answer],
        path: str,
        content: Any,
        headers: Mapping[str, str],
        method: str = "POST",
    ) -> Answer:
        """Send a body that can be read again. However often it is sent, one resource is made."""
        headers = {**headers, "Idempotency-Key": str(uuid.uuid4())}
        return _parse(answer, self._send(method, path, content=content, headers=headers))

    def delete(self, path: str) -> None:
        self._send("DELETE", path, deletes=True)

    def _send(
        self, method: str, path: str, *, deletes: bool = False, **request: Any
    ) -> httpx.Response:
        attempt = 0
        while True:
            asked = 0.0
            try:
                response = self._http.request(method, path, **request)
            except httpx.RequestError as fault:
                error: ServerError = self._unreachable(fault)
            else:
                # A delete whose answer was lost finds nothing left when it is repeated.
                gone = deletes and attempt > 0 and response.status_code == 404
                if response.is_success or gone:
                    return response
                error, asked = error_of(response), _retry_after(response)
            transient = isinstance(
                error, UnreachableError | UnavailableError | TooManyJobsError
            ) or (method == "POST" and isinstance(error, NotReadyError))
            if not transient or attempt >= self._retries or asked > _LONGEST_PAUSE:
                raise error
            # Clients that failed together must not all come back together.
            backoff = min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1)
            time.sleep(max(asked, backoff))
            attempt += 1

    def _unreachable(self, fault: httpx.RequestError) -> UnreachableError:
        url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")
        error = UnreachableError(
            f"No answer came from {url} ({str(fault) or type(fault).__name__}). "
            "Check the URL, and that `qprune serve` runs there."
        )
        error.__cause__ = fault
        return error


def _parse(answer: type[Answer], response: httpx.Response) -> Answer:
    try:
        return answer.model_validate(response.json(), extra="ignore")
    except ValueError as error:  # Not JSON, or not valid.
        raise ServerError(foreign_answer(response), response.status_code) from error


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("retry-after", "")
    if value.isdecimal():
        return float(value)
    try:
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError):
        return 0.0
