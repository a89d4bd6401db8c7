"""Runs the API under uvicorn."""

import gc
import socket
import sys
import threading
from contextlib import suppress

import typer
import uvicorn

from qprune.api.app import create_app
from qprune.api.dependencies import Resources
from qprune.api.polling.polls import Polls
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.workers import Workers

_GRACE_SECONDS = 10


def run_server(
    settings: Settings, db: Database, listener: socket.socket, workers: Workers, demo: bool
) -> None:
    """Serve until SIGINT or SIGTERM."""
    resources = Resources(settings, db, workers)
    config = uvicorn.Config(
        create_app(resources),
        lifespan="on",
        log_config=None,
        # The app writes its own, with ids.
        access_log=False,
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config, resources.polls, _url(listener) + settings.path_prefix, demo)
    # Uvicorn raises the signal again once it has shut down in good order.
    with suppress(KeyboardInterrupt):
        server.run([listener])
    if not server.started:
        raise typer.Exit(1)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, polls: Polls, url: str, demo: bool) -> None:
        super().__init__(config)
        self._polls, self._url, self._demo = polls, url, demo

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if not self.started:
            return
        # Otherwise each full collection would walk every imported object, and stall requests.
        gc.freeze()
        # A poll needs the interpreter's lock a dozen times, and by default waits 5 ms for each
        # while an upload's thread computes.
        sys.setswitchinterval(0.001)
        typer.echo(
            f"qprune listens on {self._url} (the dashboard; the API's reference is at /docs)"
        )
        if self._demo:
            threading.Thread(target=_run_demo, args=[self._url], daemon=True).start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._polls.close()
        await super().shutdown(sockets)


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _run_demo(url: str) -> None:
    from qprune.demo import run

    run(url)
