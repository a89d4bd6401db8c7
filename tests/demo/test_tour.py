"""`qprune serve --demo` shows a real job and keeps serving."""

import re

import pytest

from qprune.demo import run
from qprune.engine.numerals import number
from tests.deployments import serving


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    """What the demo printed, and its job's result."""
    with serving(tmp_path_factory.mktemp("demo"), "--demo", "--workers=1") as (server, client):
        server.printed("/docs in a browser|The demo stopped|Traceback")
        shown = server.output()
        assert "Try next" in shown, shown
        jobs = client.get("/v1/jobs").json()["items"]
        (job,) = (job for job in jobs if job["spec"]["name"] == "demo")
        return shown, client.get(f"/v1/jobs/{job['id']}/result").json()


def test_the_demo_shows_every_snapshot_and_the_answer_that_the_server_holds(tour):
    output, result = tour
    shown, _ = output.split("never saw")
    best, baselines = result["best"], result["baselines"]
    snapshots = [line for line in shown.splitlines() if line.startswith("  snapshot ")]
    assert [int(line.split()[1]) for line in snapshots] == list(range(1, best["seq"] + 1))
    assert all(member["model"] in snapshots[-1] for member in best["ensemble"]["members"])
    for point in (best, baselines["best_single"], baselines["all_models"]):
        assert number(point["score"]) in shown
    assert len(snapshots) > 1
    assert result["conclusion"] in " ".join(shown.split())
    assert shown.count("Warning: ") == len(result["warnings"])
    sizes = [point["id"] for point in result["front"] if point["id"].startswith("size-")]
    assert len(sizes) > 1
    assert re.findall(r"│ (size-\d+) ", shown) == sizes
    assert all(f"│ {model['model']} " in shown for model in result["models"])


def test_a_few_members_beat_both_baselines_on_rows_that_the_search_never_saw(tour):
    output, result = tour
    _, table = output.split("never saw")
    rows = [line.split("│")[1:-1] for line in table.splitlines() if line.startswith("│")]
    loss = {name.strip(): float(log_loss) for name, log_loss, *_ in rows}
    ensemble, every = result["best"]["ensemble"], result["baselines"]["all_models"]

    assert result["estimate"]["verdict"] == "better"
    assert loss["ensemble"] < 0.8 * loss["best single"]
    assert loss["ensemble"] < 0.5 * loss["all models"]
    assert ensemble["size"] <= every["size"] / 3


def test_a_refused_upload_is_explained_without_a_traceback(tmp_path, capsys):
    with serving(tmp_path, "--workers=1", max_upload_bytes=1000) as (_, client):
        run(str(client.base_url))

    shown = capsys.readouterr().out
    assert "The demo stopped" in shown
    assert "QPRUNE_MAX_UPLOAD_BYTES" in shown
