"""Requests to a server, with a bounded number of retries for transient faults."""

import json
import random
import time
import uuid
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from qprune.client import errors
from qprune.client.form import Form
from qprune.errors import InputError
from qprune.retry_after import seconds_to_wait

Answer = TypeVar("Answer", bound=BaseModel)

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60
_CONNECT_SECONDS = 10
_TRANSIENT = (errors.UnreachableError, errors.UnavailableError, errors.TooManyJobsError)


class Connection:
    """Every request is safe to repeat, because all its attempts carry one idempotency key."""

    def __init__(self, url: str, key: str, retries: int, timeout: float, trust_env: bool) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise InputError(f"{url!r} is not a server's URL. Give one like http://localhost:8000.")
        if not (key.isascii() and key.isprintable()):
            raise InputError("The API key is not all printable ASCII. Copy it again.")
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
        """Send a request, and read the JSON that answers it."""
        response = self.send(method, path, body, **query)
        try:
            return answer.model_validate(response.json(), extra="ignore")
        except ValueError as error:  # Not JSON, or not valid.
            raise errors.ServerError(_foreign_answer(response), response.status_code) from error

    def delete(self, path: str) -> None:
        self.send("DELETE", path, may_be_gone=True)

    def send(
        self, method: str, path: str, body: Any = None, may_be_gone: bool = False, **query: Any
    ) -> httpx.Response:
        """The body is a `Form` or a JSON value. What is None in the query is left out."""
        params = {name: value for name, value in query.items() if value is not None}
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        if isinstance(body, Form):
            headers |= body.headers
        elif body is not None:
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        request: dict[str, Any] = {"params": params, "content": body, "headers": headers}
        attempt = 0
        while True:
            try:
                response = self._http.request(method, path, **request)
            except httpx.RequestError as fault:
                error, asked = self._unreachable(fault), 0.0
            else:
                # A delete whose answer was lost finds nothing left when it is repeated.
                if response.is_success or (may_be_gone and attempt and response.status_code == 404):
                    return response
                error, asked = _error_of(response), seconds_to_wait(response)
            is_early = method == "POST" and isinstance(error, errors.NotReadyError)
            is_transient = is_early or isinstance(error, _TRANSIENT)
            if not is_transient or attempt >= self._retries or asked > _LONGEST_PAUSE:
                raise error
            # Clients that failed together must not all come back together.
            backoff = min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1)
            time.sleep(max(asked, backoff))
            attempt += 1

    def _unreachable(self, fault: httpx.RequestError) -> errors.ServerError:
        url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")
        error = errors.UnreachableError(
            f"No answer came from {url} ({str(fault) or type(fault).__name__}). "
            "Check the URL, and that `qprune serve` runs there."
        )
        error.__cause__ = fault
        return error


def _error_of(response: httpx.Response) -> errors.ServerError:
    """The error that a response reports. A proxy's has no problem document."""
    status = response.status_code
    try:
        problem = response.json()
        detail, kind = str(problem["detail"]), str(problem["type"])
    except (ValueError, LookupError, TypeError):
        detail, kind = _foreign_answer(response), None
    if kind == "urn:qprune:problem:not-ready":
        return errors.NotReadyError(detail, status, kind)
    return errors.BY_STATUS.get(status, errors.ServerError)(detail, status, kind)


def _foreign_answer(response: httpx.Response) -> str:
    """What to say of an answer that no qprune server would give."""
    url = response.url.copy_with(userinfo=b"", query=None)
    return (
        f"{url} answered {response.status_code} {response.reason_phrase}, but not as qprune does. "
        "Check the URL, and any proxy in between."
    )
