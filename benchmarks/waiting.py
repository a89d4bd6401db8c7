"""Time what a user waits for: a first answer, a call, a request, and the peers on the same data.

All times are wall-clock medians. `start` sends `examples/oof.csv` to a new database, and its cold
time is one run. A whole request is one `POST /v1/jobs?wait=` of an `.npz` with one worker, and
Postgres runs without `fsync`. AutoGluon's fit is timed once, and for RMSE the 0/1 labels are read
as regression.
"""

import argparse
import io
import json
import os
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import qprune
from benchmarks import autogluon_peer, greedy_auc_peer, greedy_peer
from benchmarks.scaling import synthetic
from benchmarks.speed import METRICS, case
from benchmarks.timing import duration, heading, row, timed
from tests import deployments
from tests.servers import Postgres, Redis

SMALL_FILE = Path(__file__).resolve().parent.parent / "examples" / "oof.csv"


@dataclass
class Bench:
    data: Path
    repeats: int
    shape: tuple[int, int]
    folder: Path

    @property
    def few_repeats(self):
        """For work that takes many seconds."""
        return max(1, self.repeats // 3)

    def new_folder(self):
        return Path(mkdtemp(dir=self.folder))


def in_turns(measures, repeats, untimed=0):
    """The median of what each measure returns. They take turns, so a busy spell slows all."""
    rounds = [[measure() for measure in measures] for _ in range(untimed + repeats)]
    return np.median(rounds[untimed:], axis=0)


def seconds_of(work, *arguments, **keywords):
    return timed(partial(work, *arguments, **keywords))[0]


def answer(client, files, **spec):
    job = client.post("/v1/jobs?wait=60", files=files, data={"job": json.dumps(spec)}).json()
    while job.get("status") in ("queued", "running"):
        job = client.get(f"/v1/jobs/{job['id']}?wait=60").json()
    assert job["status"] == "succeeded", job


def run_command(_):
    command = [*deployments.QPRUNE, "select", SMALL_FILE]
    return seconds_of(subprocess.run, command, capture_output=True, check=True)


def run_server(bench):
    """From starting a server on a new database to the end of its first job."""
    folder, began = bench.new_folder(), time.perf_counter()
    with deployments.serving(folder) as (_, client):
        answer(client, {"predictions": (SMALL_FILE.name, SMALL_FILE.read_bytes())})
        return time.perf_counter() - began


def start(bench):
    """Cold is with an empty cache of compiled code, as after an install."""
    heading("to the first answer", "cold", "warm")
    for name, run in {"`qprune serve`": run_server, "`qprune select`": run_command}.items():
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(bench.new_folder())):
            cold, [warm] = run(bench), in_turns([partial(run, bench)], bench.few_repeats)
        row(name, duration(cold), duration(warm))


def request(bench):
    library, file = case(bench.data, "credit180", "roc_auc"), io.BytesIO()
    np.savez(file, predictions=library.predictions, labels=library.labels)
    files = {"predictions": ("library.npz", file.getvalue())}
    heading("deployment", "a whole request")
    with Postgres() as postgres, Redis() as redis:
        for name, deploy in {
            "embedded": deployments.embedded,
            "distributed": partial(deployments.distributed, postgres=postgres, redis=redis),
        }.items():
            with deploy(bench.new_folder(), max_upload_bytes=2**30) as client:
                measure = partial(seconds_of, answer, client, files, metric="roc_auc")
                row(name, duration(*in_turns([measure], bench.repeats, untimed=2)))


def time_select(library, **arguments):
    """The seconds of the whole answer, and of the search in it."""
    given = library.predictions, library.labels
    seconds, selection = timed(partial(qprune.select, *given, task=library.task, **arguments))
    assert selection.estimate is not None
    return seconds, selection.search_seconds


def check_greedy_auc(library):
    picked, auc = greedy_auc_peer.select(library.predictions, library.labels)
    assert abs(auc - roc_auc_score(library.labels, library.predictions[picked].sum(0))) < 1e-6


def peers(bench):
    libraries = [case(bench.data, "credit180", metric) for metric in METRICS]
    questions = [
        autogluon_peer.Question(library.predictions, library.labels, library.task, metric)
        for metric, library in zip(METRICS, libraries, strict=True)
    ]
    fits, times = autogluon_peer.select(questions, cached=False), []
    check_greedy_auc(libraries[METRICS.index("roc_auc")])

    def show(name, whole, search, *of_peers):
        cells = [cell for peer in of_peers for cell in (duration(peer), f"{peer / whole:.2f}×")]
        row(name, duration(whole), duration(search), *cells)

    names = "AutoGluon's fit", "greedy", "greedy with five folds"
    heading("metric", "whole answer", "its search", *(c for name in names for c in (name, "ratio")))
    with threadpool_limits(1):
        for metric, library, fit in zip(METRICS, libraries, fits, strict=True):
            each = partial(_ours_and_greedy, library, metric)
            [(whole, search, *greedy)] = in_turns([each], bench.repeats, untimed=1)
            times.append((whole, search, fit.seconds, *greedy))
            show(metric, *times[-1])
    show("**geometric mean**", *gmean(times))


def _ours_and_greedy(library, metric):
    return (
        *time_select(library, metric=metric),
        seconds_of(greedy_peer.fastest, library.predictions, library.labels, metric),
        seconds_of(greedy_peer.with_folds, library, metric),
    )


def threads(bench):
    measures = [partial(time_select, synthetic(*bench.shape), threads=n) for n in (1, 2)]
    with threadpool_limits(1):
        times = in_turns(measures, bench.few_repeats, untimed=1)
    heading("{:,} models × {:,} rows".format(*bench.shape), "one thread", "two", "ratio")
    for work, (one, two) in zip(("whole answer", "search"), times.T, strict=True):
        row(work, duration(one), duration(two), f"{one / two:.2f}×")


PARTS = {part.__name__: part for part in (start, request, peers, threads)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of real libraries")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=7, help="slow work gets a third as many")
    parser.add_argument(
        "--shape", type=int, nargs=2, default=(2000, 100_000), help="models and rows of `threads`"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        bench = Bench(arguments.data, arguments.repeats, tuple(arguments.shape), Path(name))
        for part in arguments.only:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
