"""Small uploads that could grow large inside the service, at one and ten times their size.

Each goes through a fresh `qprune serve` under a cap on memory. It needs Linux, and fails if a job
does not succeed or the cap is passed.

The cap is both each process's `RLIMIT_DATA` and `QPRUNE_MAX_JOB_BYTES`. The peaks are resident
memory, with the interpreter, and leave out the separate process that reads a large upload. The
database's size includes its write-ahead log.
"""

import argparse
import io
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.memory import resident
from benchmarks.timing import heading, row
from tests.deployments import serving
from tests.libraries import make_library


def hard_labels(scale, classes=1000):
    """The top class of 10 models, on 10,000 rows of 1,000 classes."""
    random, rows = np.random.default_rng(0), int(10_000 * scale)
    labels = np.arange(rows) % min(classes, rows)
    guesses = np.where(random.random((10, rows)) < 0.7, labels, random.choice(labels, (10, rows)))
    table = io.BytesIO()
    header = ",".join(["label", *(f"m{m}" for m in range(10))])
    np.savetxt(table, np.c_[labels, guesses.T], "c%d", ",", header=header, comments="")
    return {"file": ("top.csv", table.getvalue()), "job": {}}


def sql_export(scale):
    """An ensemble of those models on 2,000 rows, as SQL. The classes grow to a server's limit."""
    job = {"estimate": False}
    answer = "export?format=sql&dialect=duckdb"
    return hard_labels(scale / 5, min(2000, int(1000 * scale))) | {"job": job, "answer": answer}


def error_costs(scale):
    """Those models on 2,000 rows of 1,000 classes, with one error's cost."""
    return hard_labels(scale / 5) | {"job": {"operating_point": {"error_costs": {"c0": {"c1": 5}}}}}


def many_classes(scale, method):
    """60 models on 300 rows of 100 classes."""
    library = make_library("multiclass", 60, int(300 * scale), classes=100)
    return {"file": npz(library), "job": {"method": method, "time_limit": 1}}


def chain(scale):
    """3,000 models, each of which requires the one before."""
    library = make_library(models=int(3000 * scale), rows=50)
    requires = {f"m{m}": [f"m{m - 1}"] for m in range(1, len(library.models))}
    return {"file": npz(library), "options": {"requires": requires}, "job": {}}


def q_table(scale):
    """The largest page of `eprl`'s Q-table on 5,000 models."""
    job = {"method": "eprl", "params": {"episodes": 3}}
    library = make_library(models=int(5000 * scale), rows=50)
    return {"file": npz(library), "job": job, "answer": "q-table?limit=10000"}


CASES = {
    "hard-labels": hard_labels,
    "sql-export": sql_export,
    "error-costs": error_costs,
    "stacking": lambda scale: many_classes(scale, "stacking"),
    "lattice": lambda scale: many_classes(scale, "lattice"),
    "chain": chain,
    "q-table": q_table,
}


def npz(library):
    file = io.BytesIO()
    np.savez(file, predictions=library.predictions, labels=library.labels, models=library.models)
    return "library.npz", file.getvalue()


def processor_seconds(process):
    """With those of its ended children."""
    return sum(process.cpu_times()[:4])


def measure(case, folder, cap):
    """The cells of a case's row, and whether it succeeded under the cap."""
    settings = {"max_upload_bytes": 2**30, "max_models": 100_000, "max_job_bytes": cap}
    with serving(folder, "--workers=1", data_dir="data", **settings) as (server, api):
        server.wait_for(lambda: api.get("/readyz").json()["workers"], "a worker")
        parent = psutil.Process(server.process.pid)
        processes = [parent, *parent.children(recursive=True)]
        for process in processes:
            process.rlimit(resource.RLIMIT_DATA, (cap, cap))
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
        before, began = list(map(processor_seconds, processes)), time.perf_counter()

        fields = {name: json.dumps(case[name]) for name in ("options", "job") if name in case}
        answer = api.post("/v1/jobs", files={"predictions": case["file"]}, data=fields)
        submission, status = processor_seconds(parent) - before[0], f"HTTP {answer.status_code}"
        if answer.is_success:
            url = f"/v1/jobs/{answer.json()['id']}"
            while (status := api.get(f"{url}?wait=60").json()["status"]) in ("queued", "running"):
                pass
            answer = api.get(f"{url}/{case.get('answer', 'result')}")
        if not answer.is_success:
            print(answer.text, file=sys.stderr)
        elapsed = time.perf_counter() - began
        if not all(process.is_running() for process in processes):
            return [status, "a process died"], False
        seconds = sum(map(processor_seconds, processes)) - sum(before)
        api_peak, *others = (resident("VmHWM", process.pid) for process in processes)
    upload = len(case["file"][1]) + sum(map(len, fields.values()))
    database = sum(path.stat().st_size for path in folder.glob("data/qprune.db*"))
    sizes = upload, database, api_peak, max(others), len(answer.content)
    times = submission, seconds, elapsed
    cells = [status, *(f"{size / 1e6:,.1f}" for size in sizes), *(f"{s:.2f}" for s in times)]
    return cells, status == "succeeded" and answer.is_success and max(api_peak, *others) <= cap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--cap", type=int, default=2000, help="MB for each process")
    arguments = parser.parse_args()
    sizes = "upload", "database", "API's peak", "worker's peak", "answer"
    times = "submission, CPU s", "in all, CPU s", "elapsed, s"
    heading("case", "size", "outcome", *(f"{size}, MB" for size in sizes), *times)
    failed = []
    for name in arguments.cases:
        for scale in arguments.scales:
            with tempfile.TemporaryDirectory() as folder:
                cells, passed = measure(CASES[name](scale), Path(folder), arguments.cap * 10**6)
            row(name, f"× {scale:g}", *cells)
            if not passed:
                failed.append(f"{name} × {scale:g}")
    if failed:
        sys.exit(f"These did not succeed under the cap: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
