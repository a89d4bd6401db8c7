"""Delivers the callbacks of ended jobs from the API's process. Any number of servers may do so."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from ssl import SSLContext

import httpx
from anyio.from_thread import start_blocking_portal

from qprune.callbacks import check_url, signed_headers, signing_keys, tls_context
from qprune.errors import InputError
from qprune.retry_after import seconds_to_wait
from qprune.settings import Settings
from qprune.store import deliveries
from qprune.store.db.database import Database
from qprune.store.db.periodic import Periodic, logging_errors
from qprune.store.deliveries import Callback, Failure
from qprune.store.errors import NotFoundError
from qprune.store.jobs import get_job

_POLL_SECONDS = 0.2
_CLAIM_MARGIN_SECONDS = 5
_PER_URL, _PER_ORIGIN, _PER_TENANT = 8, 32, 128
"""A tenant's attempts under way. No limit is shared, so a slow receiver uses up only its own."""


@contextmanager
def sending_callbacks(db: Database, settings: Settings) -> Iterator[None]:
    """One thread claims callbacks and records their outcomes, and an event loop makes the POSTs."""
    under_way: dict[Callback, Future[Failure | None]] = {}
    tls = cache(tls_context)  # Loading the certificates now would delay every start.

    def record_outcomes() -> None:
        for callback in [callback for callback, sent in under_way.items() if sent.done()]:
            with logging_errors("callbacks"):
                deliveries.record_attempt(db, callback, under_way.pop(callback).result())

    def poll() -> None:
        record_outcomes()
        used = Counter(key for callback in under_way for key in _limits(callback))
        claim_seconds = settings.webhook_timeout_seconds + _CLAIM_MARGIN_SECONDS
        for callback in deliveries.due_callbacks(db, _PER_URL):
            limits = _limits(callback)
            if callback in under_way or any(used[key] >= limits[key] for key in limits):
                continue
            if deliveries.claim_callback(db, callback, claim_seconds):
                used.update(limits.keys())
                with logging_errors("callbacks"), suppress(NotFoundError):  # It may be deleted.
                    body = get_job(db, callback.tenant, callback.job_id).model_dump_json().encode()
                    under_way[callback] = portal.start_task_soon(
                        _post, settings, callback, body, tls
                    )

    seconds = _POLL_SECONDS if settings.callback_hosts else settings.reconcile_seconds
    with start_blocking_portal() as portal:
        # These threads look up names, which can be slow too.
        lookups = ThreadPoolExecutor(_PER_TENANT, "callback-lookup")
        portal.call(asyncio.get_running_loop).set_default_executor(lookups)
        with Periodic("callbacks", seconds, poll):
            yield
        record_outcomes()
        for sent in under_way.values():
            sent.cancel()
    with logging_errors("callbacks"):
        for callback in under_way:
            deliveries.release_callback(db, callback)


async def _post(
    settings: Settings, callback: Callback, body: bytes, tls: Callable[[], SSLContext]
) -> Failure | None:
    """What went wrong, if anything. The tenant reads it, so it quotes no answer."""
    seconds = settings.webhook_timeout_seconds
    try:
        check_url(callback.url, settings)
        keys = signing_keys(settings, callback.tenant)
        # A job ends once, so its id also names the event.
        headers = signed_headers(keys, callback.job_id, int(time.time()), body)
        headers |= {"content-type": "application/json", "user-agent": "qprune"}
        request = httpx.Request("POST", callback.url, content=body, headers=headers)
        # A transport has no client's redirects, proxies or cookies.
        async with httpx.AsyncHTTPTransport(verify=tls()) as transport, asyncio.timeout(seconds):
            response = await transport.handle_async_request(request)
            await response.aclose()
    except InputError as error:
        return Failure(str(error))
    except TimeoutError:
        return Failure(f"The receiver did not answer within {seconds:g} s.")
    except (httpx.ConnectError, UnicodeError) as error:
        return Failure(f"Cannot connect to the receiver: {error}")
    except httpx.TransportError:
        return Failure("The receiver closed the connection, or did not answer in HTTP.")
    if response.is_success:
        return None
    hint = " Redirects are not followed: give the final URL." if response.is_redirect else ""
    return Failure(
        f"The receiver answered {response.status_code}.{hint}",
        wait_seconds=seconds_to_wait(response),
        is_final=response.status_code == httpx.codes.GONE,
    )


def _limits(callback: Callback) -> dict[tuple[str, ...], int]:
    """The limits that an attempt counts towards."""
    origin = "/".join(callback.url.partition("?")[0].split("/")[:3])
    return {
        (callback.tenant, origin, callback.url): _PER_URL,
        (callback.tenant, origin): _PER_ORIGIN,
        (callback.tenant,): _PER_TENANT,
    }
