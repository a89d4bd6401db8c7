"""Real Postgres, PgBouncer, Redis and nginx servers, which tests start on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
import pytest
import redis

USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/local/pgsql/bin",
    "usr/local/opt/postgresql*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "opt/homebrew/bin",
    "usr/local/bin",
    "usr/bin",
    "usr/sbin",
)


def wait_until(condition, what="the condition", timeout=120):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def find_program(name):
    """The program's path. Without it, the test is skipped."""
    places = [str(p) for glob in USUAL_PLACES for p in sorted(Path("/").glob(glob), reverse=True)]
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(places))
    if found is None:
        packages = "postgresql pgbouncer redis-server nginx openssl sqlite3"
        pytest.skip(f"{name} is not installed (on Debian: apt install {packages})")
    return Path(found)


class Server:
    """A server with its own folder and port. It runs inside `with`, and may stop and start."""

    stop_signal = signal.SIGTERM

    def __init__(self):
        # Not under pytest's folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="qprune-test-"))
        self.port = free_port()
        self.process = None
        self.run_as = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), stdout=output, stderr=output, cwd=self.folder, **self.run_as
            )
        wait_until(lambda: self.process.poll() is not None or self.answers(), "the server")
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        if self.process is not None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def frozen(self):
        """Harder than a stopped server: the open connections neither answer nor break."""
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        processes = [parent, *parent.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()


class Postgres(Server):
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to leave.

    def __init__(self):
        self.programs = find_program("initdb").resolve().parent
        super().__init__()
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.run_as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=qprune", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        done = subprocess.run(
            [self.programs / "initdb", "--pgdata=data", "--no-sync", *options],
            cwd=self.folder,
            capture_output=True,
            text=True,
            **self.run_as,
        )
        assert done.returncode == 0, done.stderr

    def command(self):
        return [
            *(self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)),
            *("-c", "unix_socket_directories=", "-c", "fsync=off"),
        ]

    def answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    @contextmanager
    def no_room_for(self, db, table):
        """The kernel answers "no space left on device" to each write of a table that is empty."""
        if not (full := Path("/dev/full")).exists():
            pytest.skip("this system has no device that is always full")
        with db.read() as connection:
            place = connection.exec_driver_sql(f"SELECT pg_relation_filepath('{table}')").scalar()
        file = self.folder / "data" / place
        kept = file.rename(file.with_suffix(".kept"))
        file.symlink_to(full)
        db.close()  # Sessions keep their files open.
        try:
            yield
        finally:
            kept.replace(file)
            db.close()

    def url(self, database):
        return f"postgresql://qprune@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PgBouncer(Server):
    """Pools the connections to a `Postgres`, in the given mode."""

    def __init__(self, postgres, mode):
        self.program = find_program("pgbouncer")
        super().__init__()
        self.postgres, self.run_as = postgres, postgres.run_as
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=qprune\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            f"unix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
        )
        (self.folder / "pgbouncer.ini").chmod(0o644)

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def answers(self):
        return accepts_connections(self.port)

    def new_database(self):
        """The URL of an empty database, through the pooler."""
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")


class Redis(Server):
    """Keeps nothing on disk, so a restart loses every message."""

    DATABASES = 1024

    def __init__(self):
        self.program = find_program("redis-server")
        super().__init__()
        self.unused = iter(range(self.DATABASES))

    def command(self):
        return [
            *(self.program, "--bind", "127.0.0.1", "--port", str(self.port)),
            *("--save", "", "--databases", str(self.DATABASES)),
        ]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url(0)) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def url(self, database):
        return f"redis://127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        return self.url(next(self.unused))


class TlsRedis(Redis):
    """Speaks TLS on `port`, and plain text on `plain_port`. Both need the password."""

    PASSWORD = "p@ss/w;rd#%41"

    def __init__(self, certificates, *options):
        super().__init__()
        self.certificates, self.options, self.plain_port = certificates, options, free_port()

    def command(self):
        files = self.certificates
        return [
            *super().command(),
            *("--port", str(self.plain_port), "--tls-port", str(self.port)),
            *("--tls-cert-file", files.certificate, "--tls-key-file", files.key),
            *("--tls-ca-cert-file", files.authority, "--tls-auth-clients", "no"),
            *("--requirepass", self.PASSWORD, *self.options),
        ]

    def answers(self):
        return accepts_connections(self.port)

    def url(self, database):
        login = f":{quote(self.PASSWORD, safe='')}"
        trust = f"ssl_ca_certs={self.certificates.authority}"
        return f"rediss://{login}@127.0.0.1:{self.port}/{database}?{trust}"


class Nginx(Server):
    """Runs `site`, the inside of an `http` block, which must listen on `port`."""

    def __init__(self):
        self.program = find_program("nginx")
        super().__init__()
        self.site = ""

    def command(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {folders}\n{self.site}\n}}"
        )
        return [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def answers(self):
        return accepts_connections(self.port)
