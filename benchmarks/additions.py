"""Eight first additions at once to a large upload, through `qprune serve` under a cap on memory.

It needs Linux, and fails if an addition does.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.memory import resident
from benchmarks.small_inputs import processor_seconds
from benchmarks.timing import heading, row
from tests.api.calls import at_once, ok
from tests.deployments import serving

CASES = {"values": (100, 72_500, 10), "ids": (3, 1_000_000, 100)}
"""The models, the rows of the upload and the rows that are added."""


def save(path, models, rows, first_id):
    random = np.random.default_rng(rows)
    labels = random.normal(size=rows)
    predictions = random.normal(size=(models, rows))
    predictions += labels
    ids = {} if first_id is None else {"ids": first_id + np.arange(rows)}
    np.savez(path, predictions=predictions, labels=labels, **ids)
    return path


def measure(name, scale, folder, cap):
    models, rows, added = CASES[name]
    rows, has_ids = int(rows * scale), name == "ids"
    upload = save(folder / "upload.npz", models, rows, 0 if has_ids else None)
    addition = save(folder / "added.npz", models, added, rows if has_ids else None).read_bytes()
    limits = {"max_upload_bytes": 2**32, "max_rows": 10**8, "max_parallel_uploads": 1}
    with serving(folder, "--workers=1", data_dir="data", **limits) as (server, api):
        process, began = psutil.Process(server.process.pid), time.perf_counter()
        with upload.open("rb") as file:
            dataset = ok(api.post("/v1/datasets", files={"predictions": file}), 201)["id"]
        uploading = time.perf_counter() - began
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
        idle, before = resident("VmRSS", process.pid), processor_seconds(process)
        path, files = f"/v1/datasets/{dataset}/rows", {"predictions": ("added.npz", addition)}
        began = time.perf_counter()
        statuses = at_once(8, lambda: api.post(path, files=files).status_code)
        times = uploading, time.perf_counter() - began, (processor_seconds(process) - before) / 8
        sizes = upload.stat().st_size, resident("VmHWM", process.pid) - idle
    row(name, *(f"{size / 1e6:,.0f}" for size in sizes), *(f"{s:.2f}" for s in times))
    return set(statuses) == {201}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--cap", type=int, default=2000, help="MB for the API")
    arguments = parser.parse_args()
    times = "upload, s", "eight additions, s", "each, API's CPU s"
    heading("case", "upload, MB", "API's growth, MB", *times)
    for name in arguments.cases:
        for scale in arguments.scales:
            with tempfile.TemporaryDirectory() as folder:
                if not measure(name, scale, Path(folder), arguments.cap * 10**6):
                    sys.exit(f"An addition failed: {name} × {scale:g}.")


if __name__ == "__main__":
    main()
