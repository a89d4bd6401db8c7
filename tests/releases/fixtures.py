"""The releases' fixtures, and how today's answers are compared with theirs."""

import json
import lzma
import math
import sqlite3
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent for path in FOLDER.glob("*/qprune.db.xz"))


@cache
def load(path):
    data = path.read_bytes()
    return json.loads(lzma.decompress(data) if path.suffix == ".xz" else data)


@cache
def database_bytes(release):
    return lzma.decompress((release / "qprune.db.xz").read_bytes())


def query(release, statement, *values):
    """The rows of a query on the release's database as it was stored."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(database_bytes(release))
        return database.execute(statement, values).fetchall()


@contextmanager
def unpacked(release, file):
    """Write the release's database to a file, and open a transaction on it."""
    file.write_bytes(database_bytes(release))
    with closing(sqlite3.connect(file)) as database, database:
        yield database


def each(file, section=None):
    """A pytest parameter for each entry that any release has in this file."""
    return [
        pytest.param(release, entry, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, entry in (
            load(release / file).get(section, {}) if section else load(release / file)
        ).items()
    ]


def job_answers(api, job_id, rows):
    """The status and the body of all that the API says about a job, once it has ended."""
    path = f"/v1/jobs/{job_id}"
    responses = {
        "job": api.get(path, params={"wait": 60}),
        "best": api.get(f"{path}/best"),
        "result": api.get(f"{path}/result"),
        "snapshots": api.get(f"{path}/snapshots"),
        "q-table": api.get(f"{path}/q-table", params={"limit": 40}),
        "predict": api.post(f"{path}/predict", json={"predictions": rows}),
    }
    return {
        name: {"status": r.status_code, "body": r.json() if r.is_success else r.json()["type"]}
        for name, r in responses.items()
    }


def differences(old, new, ignore=(), tolerance=1e-4, place=""):
    """Where `new` no longer says what `old` said. It may have more fields, at any depth.

    The default tolerance allows for float32 sums that another CPU adds in another order.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = {key: (old[key], new.get(key, "<missing>")) for key in old if key not in ignore}
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = dict(enumerate(zip(old, new, strict=True)))
    else:
        close = (
            isinstance(old, float)
            and isinstance(new, int | float)
            and math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)
        )
        return [] if close or old == new else [f"{place} was {old!r:.200}, and is {new!r:.200}"]
    return [
        difference
        for key, pair in pairs.items()
        for difference in differences(*pair, ignore, tolerance, f"{place}/{key}")
    ]
