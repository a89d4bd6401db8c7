"""The releases' fixtures, and how today's answers are compared with theirs."""

import json
import lzma
import math
from functools import cache
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent for path in FOLDER.glob("*/qprune.db.xz"))


@cache
def load(path):
    data = path.read_bytes()
    return json.loads(lzma.decompress(data) if path.suffix == ".xz" else data)


def each(file, section=None):
    """A pytest parameter for each entry that any release has in this file."""
    return [
        pytest.param(release, entry, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, entry in (
            load(release / file)[section] if section else load(release / file)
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
