"""The steps before a server runs. A user's mistake in any of them ends in one line."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from qprune.callbacks import tls_context
from qprune.cli.output import fail
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.store.errors import UnavailableError
from qprune.workers import Workers


def load_settings(data_dir: Path | None) -> Settings:
    """The environment's settings, with the command line's data folder. Any broker is tried."""
    try:
        settings = Settings() if data_dir is None else Settings(data_dir=data_dir)
    except ValidationError as invalid:
        faults = (
            error["msg"].removeprefix("Value error, ")
            if error["type"] == "value_error"
            else f"QPRUNE_{str(error['loc'][0]).upper()}: {error['msg']}."
            for error in invalid.errors()
        )
        fail(" ".join(faults))
    if settings.broker_url:
        from qprune_worker.broker import check_broker

        check_broker(settings)
    return settings


def listen(host: str, port: int, allow_remote: bool) -> socket.socket:
    """Take the port first, so that a mistake shows before anything is started."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # IPv4 first: that is where the clients of "localhost" look.
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not allow_remote and not ipaddress.ip_address(address[0]).is_loopback:
            fail(
                f"on {host}, anyone who can reach this machine could read and delete every "
                "dataset. Set QPRUNE_API_KEYS=tenant:key; or, if the network is trusted, add "
                "--allow-remote or set QPRUNE_ALLOW_REMOTE=true."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        fail(f"cannot listen on {host}:{port}: {cause}. Choose another --host or --port.")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def migrating(settings: Settings) -> Iterator[None]:
    """Explain a database that the block cannot bring up to date."""
    from alembic.util import CommandError  # slow to import, so a worker is launched first

    where = "QPRUNE_DATABASE_URL" if settings.database_url else f"the files in {settings.data_dir}"
    try:
        yield
    except CommandError as error:
        fail(f"cannot migrate the database: {error}. If a newer qprune made it, upgrade this one.")
    except (UnavailableError, DBAPIError) as error:
        cause = getattr(error.__cause__, "orig", error.__cause__)
        fail(f"cannot use the database: {str(cause).splitlines()[0]}. Check {where}.")


@contextmanager
def launch(settings: Settings, db: Database, processes: int) -> Iterator[Workers]:
    """The workers, for the API to start. An embedded one already loads while the API does."""
    if settings.callback_hosts:
        tls_context()  # Fails now if the certificates cannot be read.
    if settings.broker_url:
        from qprune_worker.distributed import DistributedWorkers

        yield DistributedWorkers(db, settings)
        return
    from qprune_worker.embedded import EmbeddedWorkers

    workers = EmbeddedWorkers(db, settings, processes)
    try:
        workers.launch(1)  # More of them would take the cores from the API.
        yield workers
    finally:
        workers.stop()  # The API does so too, if it got as far as starting.
