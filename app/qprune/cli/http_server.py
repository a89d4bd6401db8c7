"""The API under uvicorn."""

import gc
import socket
import sys
import threading
from contextlib import suppress

import typer
import uvicorn

from qprune import logs
from qprune.api.app import create_app
from qprune.api.dependencies import Resources
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.workers import Workers


def run_server(
    settings: Settings, db: Database, listener: socket.socket, workers: Workers, demo: bool
) -> None:
    """Serve until SIGINT or SIGTERM."""
    resources, url = Resources(settings, db, workers), _url(listener) + settings.path_prefix

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if not self.started:
                return
            # Otherwise each full collection would walk every imported object, and stall requests.
            gc.freeze()
            # A poll needs the interpreter's lock a dozen times, and by default waits 5 ms for each
            # while an upload's thread computes.
            sys.setswitchinterval(0.001)
            typer.echo(f"qprune listens on {url} (the dashboard; the API's reference is at /docs)")
            if demo:
                threading.Thread(target=_run_demo, args=[url], daemon=True).start()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            resources.polls.close()  # Answers the long polls, which uvicorn would wait for.
            await super().shutdown(sockets)

    logs.configure(settings)
    config = uvicorn.Config(
        create_app(resources),
        lifespan="on",
        log_config=None,
        access_log=False,  # The app writes its own, with ids.
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_graceful_shutdown=10,
    )
    server = Server(config)
    # Uvicorn raises the signal again once it has shut down in good order.
    with suppress(KeyboardInterrupt):
        server.run([listener])
    if not server.started:
        raise typer.Exit(1)


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _run_demo(url: str) -> None:
    from qprune.demo import run

    run(url)
