"""Time what a user waits for, with the release and today's code taking turns in one run."""

import argparse
import io
import json
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks import autogluon_peer, greedy_auc_peer
from benchmarks.scaling import synthetic
from benchmarks.selections import time_select, time_threads
from benchmarks.speed import METRICS, case, numpy_greedy
from benchmarks.timing import duration, heading, row, timed
from benchmarks.versions import ROOT, Version, install
from tests import deployments
from tests.servers import Postgres, Redis

SMALL_FILE = ROOT / "examples" / "oof.csv"


@dataclass
class Bench:
    data: Path
    repeats: int
    shape: tuple[int, int]
    folder: Path
    versions: tuple[Version, Version]
    """The release, then today's code."""
    compiled: set[Version] = field(default_factory=set)

    @property
    def few_repeats(self):
        """For work that takes many seconds."""
        return max(1, self.repeats // 3)

    def new_folder(self):
        return Path(mkdtemp(dir=self.folder))

    def warm(self):
        """The versions, with every kernel compiled."""
        for version in set(self.versions) - self.compiled:
            version.compile_kernels()
            self.compiled.add(version)
        return self.versions


def in_turns(measures, repeats, untimed=0):
    """The median of what each measure returns. They take turns, so a busy spell slows all."""
    rounds = [[measure() for measure in measures] for _ in range(untimed + repeats)]
    return np.median(rounds[untimed:], axis=0)


def seconds_of(work, *arguments, **keywords):
    return timed(partial(work, *arguments, **keywords))[0]


def compare(work, release, today):
    row(
        work,
        duration(release),
        duration(today),
        f"{release / today:.2f}×",
        f"{today / release:.2f}",
    )


def answer(client, files, **spec):
    job = client.post("/v1/jobs?wait=60", files=files, data={"job": json.dumps(spec)}).json()
    while job.get("status") in ("queued", "running"):
        job = client.get(f"/v1/jobs/{job['id']}?wait=60").json()
    assert job["status"] == "succeeded", job


def run_command(version, kernels=None):
    return seconds_of(version.python, "-m", "qprune", "select", SMALL_FILE, kernels=kernels)


def first_answer(bench, version, kernels=None):
    """From starting a server on a new database to the end of its first job."""
    folder, began = bench.new_folder(), time.perf_counter()
    with version.active(kernels), deployments.serving(folder) as (_, client):
        answer(client, {"predictions": (SMALL_FILE.name, SMALL_FILE.read_bytes())})
        return time.perf_counter() - began


def serve_cold(bench):
    # The release's own cache is still empty, and the warm parts then use what this leaves in it.
    times = (first_answer(bench, v, v.kernels or bench.new_folder()) for v in bench.versions)
    compare("`qprune serve` to its first answer, cold", *times)


def serve_warm(bench):
    measures = [partial(first_answer, bench, version) for version in bench.warm()]
    compare("`qprune serve` to its first answer, warm", *in_turns(measures, bench.few_repeats))


def command_cold(bench):
    times = (run_command(version, bench.new_folder()) for version in bench.versions)
    compare("`qprune select` on a small file, cold", *times)


def command_warm(bench):
    measures = [partial(run_command, version) for version in bench.warm()]
    times = in_turns(measures, bench.few_repeats + 1)
    compare("`qprune select` on a small file, warm", *times)


def request(bench):
    library, file = case(bench.data, "credit180", "roc_auc"), io.BytesIO()
    np.savez(file, predictions=library.predictions, labels=library.labels)
    files = {"predictions": ("library.npz", file.getvalue())}
    with Postgres() as postgres, Redis() as redis:
        for name, deploy in {
            "embedded": deployments.embedded,
            "distributed": partial(deployments.distributed, postgres=postgres, redis=redis),
        }.items():
            with ExitStack() as stack:
                measures = []
                for version in bench.warm():
                    with version.active():
                        deployment = deploy(bench.new_folder(), max_upload_bytes=2**30)
                        client = stack.enter_context(deployment)
                    measures.append(partial(seconds_of, answer, client, files, metric="roc_auc"))
                times = in_turns(measures, bench.repeats, untimed=2)
            compare(f"a whole request, {name}", *times)


def select(bench):
    libraries, times = [case(bench.data, "credit180", metric) for metric in METRICS], []
    with ExitStack() as stack:
        calls = [stack.enter_context(version.process()) for version in bench.warm()]
        for metric, library in zip(METRICS, libraries, strict=True):
            given = library.predictions, library.labels, {"metric": metric, "task": library.task}
            measures = [partial(call, time_select, *given) for call in calls]
            times.append(in_turns(measures, bench.repeats, untimed=1)[:, 0])
            compare(f"a default `select`, {metric}", *times[-1])
    compare("a default `select`, **geometric mean**", *gmean(times))


def greedy(library, metric):
    """The fastest greedy selection that we know for the metric, as a call."""
    if metric != "roc_auc":
        return partial(numpy_greedy, library, metric)
    work = partial(greedy_auc_peer.select, library.predictions, library.labels)
    picked, auc = work()
    assert abs(auc - roc_auc_score(library.labels, library.predictions[picked].sum(0))) < 1e-6
    return work


def peers(bench):
    libraries = [case(bench.data, "credit180", metric) for metric in METRICS]
    questions = [
        autogluon_peer.Question(library.predictions, library.labels, library.task, metric)
        for metric, library in zip(METRICS, libraries, strict=True)
    ]
    fits, times = autogluon_peer.select(questions, cached=False), []

    def show(name, whole, search, fit, fastest):
        ratios = (f"{peer / whole:.2f}×" for peer in (fit, fastest))
        cells = map(duration, (whole, search, fit))
        row(name, *cells, next(ratios), duration(fastest), next(ratios))

    heading("metric", "whole answer", "its search", "AutoGluon's fit", "ratio", "greedy", "ratio")
    with bench.versions[1].process() as call, threadpool_limits(1):
        for metric, library, fit in zip(METRICS, libraries, fits, strict=True):
            given = library.predictions, library.labels, {"metric": metric, "task": library.task}
            both = partial(
                _ours_and_theirs, partial(call, time_select, *given), greedy(library, metric)
            )
            [(whole, search, fastest)] = in_turns([both], bench.repeats, untimed=1)
            times.append((whole, search, fit.seconds, fastest))
            show(metric, *times[-1])
    show("**geometric mean**", *gmean(times))


def _ours_and_theirs(measure, peer):
    return *measure(), seconds_of(peer)


def saved_library(bench, shape):
    """A synthetic library's matrix, in a file, and its labels."""
    library, file = synthetic(*shape), bench.new_folder() / "predictions.npy"
    np.save(file, library.predictions)
    return file, library.labels


def threads(bench):
    small, large = (saved_library(bench, shape) for shape in ((200, 1000), bench.shape))
    with ExitStack() as stack:
        calls = [stack.enter_context(version.process()) for version in bench.warm()]
        for call in calls:
            call(time_threads, *small, 2)  # This loads the kernels.
        measures = [partial(call, time_threads, *large, n) for call in calls for n in (1, 2)]
        times = in_turns(measures, bench.few_repeats).reshape(2, 2, 2)
    heading("{:,} models × {:,} rows".format(*bench.shape), "one thread", "two", "ratio")
    for name, own in zip(("release", "today"), times, strict=True):
        for work, (one, two) in zip(("whole answer", "search"), own.T, strict=True):
            row(f"{name}, {work}", duration(one), duration(two), f"{one / two:.2f}×")


AGAINST_RELEASE = (serve_cold, serve_warm, command_cold, command_warm, select, request)
PARTS = {part.__name__.replace("_", "-"): part for part in (*AGAINST_RELEASE, threads, peers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of real libraries")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=7, help="slow work gets a third as many")
    parser.add_argument("--release", default="86e5232", help="the commit to compare with")
    parser.add_argument(
        "--shape", type=int, nargs=2, default=(2000, 100_000), help="models and rows of `threads`"
    )
    arguments = parser.parse_args()
    parts = [part for name, part in PARTS.items() if name in arguments.only]
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        versions = install(arguments.release, folder), Version(ROOT)
        for version in versions:
            version.cache_bytecode()
        bench = Bench(arguments.data, arguments.repeats, tuple(arguments.shape), folder, versions)
        if parts[0] in AGAINST_RELEASE:
            heading("work", "release", "today", "times as fast", "share of the time")
        for part in parts:
            part(bench)


if __name__ == "__main__":
    main()
