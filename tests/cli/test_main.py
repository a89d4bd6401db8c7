"""The qprune command, run as a process."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from threading import Event

import pytest

from tests.api.calls import ENDLESS, binary, first_snapshot, ok, submit, upload
from tests.deployments import QPRUNE, environment, serving


def run(folder, *arguments, **settings):
    return subprocess.run(
        [*QPRUNE, *arguments],
        env=environment(**settings),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=240,
    )


def refusal(done):
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert len(done.stderr.splitlines()) == 1
    return done.stderr


def test_version(tmp_path):
    assert run(tmp_path, "--version").stdout == f"qprune {version('qprune')}\n"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "qprune", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "warm-up" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "sklearn", "fastapi", "sqlalchemy", "celery"}


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    (tmp_path / "oof.csv").write_text("label,forêt\nno,0.2\nyes,0.7\nyes,0.4\n", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = run(tmp_path, "inspect", "oof.csv")
    assert done.returncode == 0, done.stderr
    assert r"for\xeat" in done.stdout


def test_warm_up_succeeds(tmp_path):
    done = run(tmp_path, "warm-up")
    assert (done.returncode, done.stdout) == (0, "The kernels are compiled.\n")


@pytest.mark.parametrize(
    ("arguments", "settings", "named"),
    [
        (["serve", "--port=0", "--host=0.0.0.0"], {}, "--allow-remote"),
        (["serve", "--host=0.0.0.0", "--allow-remote", "--no-allow-remote"], {}, "QPRUNE_API_KEYS"),
        (["serve", "--port=0", "--data-dir=file/data"], {}, "--data-dir"),
        (["serve", "--port=0"], {"max_upload_bytes": "lots"}, "QPRUNE_MAX_UPLOAD_BYTES"),
        (["serve", "--port=0"], {"database_url": "mysql://u:secret@h/d"}, "QPRUNE_DATABASE_URL"),
        (["serve", "--port=0"], {"database_url": "postgres://u:secret@h:x"}, "QPRUNE_DATABASE_URL"),
        (["serve", "--port=0"], {"database_url": "sqlite:///file"}, "not a database"),
        (["serve", "--port=0", "--demo"], {"api_keys": "acme:secret"}, "--demo"),
        (["worker"], {}, "QPRUNE_BROKER_URL"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_fix(tmp_path, arguments, settings, named):
    (tmp_path / "file").write_text("neither a folder nor a database")
    message = refusal(run(tmp_path, *arguments, **settings))
    assert named in message
    assert "secret" not in message


def test_a_port_in_use_is_named_and_nothing_is_created(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"{port}: Address already in use" in refusal(
            run(tmp_path, "serve", f"--port={port}")
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["serve", "--port=0"], ["worker"]])
def test_a_missing_database_is_named(tmp_path, postgres, redis, arguments):
    settings = {"database_url": postgres.url("absent"), "broker_url": redis.new_database()}
    assert '"absent" does not exist' in refusal(run(tmp_path, *arguments, **settings))


def test_ctrl_c_answers_waiters_and_a_restart_goes_on_with_the_job(tmp_path):
    sent = Event()

    def note(event, _):
        if event == "http11.send_request_body.complete":
            sent.set()

    with serving(tmp_path, "--workers=1", "--data-dir=kept") as (server, api):
        job = submit(api, upload(api, binary()), **ENDLESS)
        first = first_snapshot(api, job)
        with ThreadPoolExecutor() as pool:
            waiter = pool.submit(api.get, f"/v1/jobs/{job}?wait=60", extensions={"trace": note})
            assert sent.wait(60)
            ok(api.get("/healthz"))  # By this answer, the server has read the waiter's request.
            server.process.send_signal(signal.SIGINT)
            assert ok(waiter.result())["status"] == "running"
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.output()

    with serving(tmp_path, "--workers=1", data_dir="kept") as (server, api):
        steps = ok(api.get(f"/v1/jobs/{job}"))["progress"]["steps"]
        server.wait_for(
            lambda: ok(api.get(f"/v1/jobs/{job}"))["progress"]["steps"] > steps, "progress"
        )
        assert first_snapshot(api, job) == first
        assert ok(api.post(f"/v1/jobs/{job}/cancel?wait=60"))["status"] == "cancelled"


def test_selecting_from_a_small_file_loads_only_what_it_needs():
    sample = Path(__file__).parents[2] / "examples" / "oof.csv"
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    program = f"{listing}; from qprune.__main__ import main; main()"
    command = [sys.executable, "-c", program, "select", sample]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "qprune.local" in loaded
    assert not loaded & {"pandas", "scipy.sparse", "httpx", "matplotlib", "sklearn", "sqlalchemy"}
