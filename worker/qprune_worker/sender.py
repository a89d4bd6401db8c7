"""The thread in the API's process that delivers the callbacks of ended jobs."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import TypeVar

import httpx

from qprune.callbacks import check_url, signed_headers, signing_keys, tls_context
from qprune.errors import InputError
from qprune.settings import Settings
from qprune.store import deliveries
from qprune.store.db.database import Database
from qprune.store.deliveries import Callback, Failure
from qprune.store.errors import NotFoundError, UnavailableError
from qprune.store.jobs import get_job
from qprune_worker.periodic import run_logging_errors

T = TypeVar("T")

_POLL_SECONDS = 0.2
_CLAIM_MARGIN_SECONDS = 5
_PER_URL, _PER_ORIGIN, _PER_TENANT = 8, 32, 128
"""A tenant's attempts under way. No limit is shared, so a slow receiver uses up only its own."""

log = logging.getLogger(__name__)


class CallbackSender:
    """Sends while its `with` block lasts. Any number of servers may run one."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._under_way: dict[Callback, asyncio.Task[None]] = {}
        self._stopping = asyncio.Event()

    @cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Made for the first callback, as loading the certificates would delay every start."""
        # A transport has no client's redirects, proxies or cookies.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        return httpx.AsyncHTTPTransport(verify=tls_context(), limits=limits)

    def __enter__(self) -> None:
        self._store_thread = ThreadPoolExecutor(1, "callback-store")
        self._loop = asyncio.new_event_loop()
        # These threads look up names, which can be slow too.
        self._loop.set_default_executor(ThreadPoolExecutor(_PER_TENANT, "callback-lookup"))
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._run()], name="callbacks", daemon=True
        )
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._store_thread.shutdown()
        self._loop.close()

    async def _run(self) -> None:
        while not self._stopping.is_set():
            seconds = self._settings.reconcile_seconds
            try:
                await self._start_due()
                if self._settings.callback_hosts:
                    seconds = _POLL_SECONDS
            except UnavailableError as error:
                log.warning("Callbacks are postponed. %s (%s)", error, error.__cause__)
            except Exception:
                log.exception("Cannot look for callbacks.")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), seconds)
        unfinished = dict(self._under_way)
        for task in unfinished.values():
            task.cancel()
        await asyncio.gather(*unfinished.values(), return_exceptions=True)
        if "_transport" in vars(self):
            await self._transport.aclose()
        run_logging_errors("callbacks", lambda: deliveries.release_callbacks(self._db, unfinished))

    async def _start_due(self) -> None:
        due = await self._in_store(deliveries.due_callbacks, _PER_URL)
        used = Counter(key for callback in self._under_way for key in _limits(callback))
        seconds = self._settings.webhook_timeout_seconds + _CLAIM_MARGIN_SECONDS
        for callback in due:
            limits = _limits(callback)
            if callback in self._under_way or any(used[key] >= limits[key] for key in limits):
                continue
            if await self._in_store(deliveries.claim_callback, callback, seconds):
                used.update(limits.keys())
                self._under_way[callback] = asyncio.create_task(self._attempt(callback))

    async def _attempt(self, callback: Callback) -> None:
        fields = {"job_id": callback.job_id}
        try:
            failure = await self._send(callback)
            state = await self._in_store(deliveries.record_attempt, callback, failure)
            level = logging.WARNING if failure else logging.INFO
            fields["event"] = f"callback_{state.status}"
            outcome = state.error or "ok"
            log.log(level, "Callback attempt %d: %s", state.attempts, outcome, extra=fields)
        except NotFoundError:
            pass  # The job was deleted, and its callback with it.
        except Exception:
            log.exception("Cannot send the callback. It will be tried again.", extra=fields)
        finally:
            del self._under_way[callback]

    async def _send(self, callback: Callback) -> Failure | None:
        """What went wrong, if anything. The tenant reads it, so it quotes no answer."""
        seconds = self._settings.webhook_timeout_seconds
        try:
            check_url(callback.url, self._settings)
            request = await self._request(callback)
            async with asyncio.timeout(seconds):
                response = await self._transport.handle_async_request(request)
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
            wait_seconds=_seconds_to_wait(response.headers.get("retry-after", "")),
            is_final=response.status_code == httpx.codes.GONE,
        )

    async def _request(self, callback: Callback) -> httpx.Request:
        job = await self._in_store(get_job, callback.tenant, callback.job_id)
        body = job.model_dump_json().encode()
        keys = signing_keys(self._settings, callback.tenant)
        # A job ends once, so its id also names the event.
        headers = signed_headers(keys, job.id, int(time.time()), body)
        headers |= {"content-type": "application/json", "user-agent": "qprune"}
        return httpx.Request("POST", callback.url, content=body, headers=headers)

    async def _in_store(self, function: Callable[..., T], *arguments: object) -> T:
        return await self._loop.run_in_executor(self._store_thread, function, self._db, *arguments)


def _seconds_to_wait(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else asks for no wait."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return mktime_tz(date) - time.time()
    return 0


def _limits(callback: Callback) -> dict[tuple[str, ...], int]:
    """The limits that an attempt counts towards."""
    origin = "/".join(callback.url.partition("?")[0].split("/")[:3])
    return {
        (callback.tenant, origin, callback.url): _PER_URL,
        (callback.tenant, origin): _PER_ORIGIN,
        (callback.tenant,): _PER_TENANT,
    }
