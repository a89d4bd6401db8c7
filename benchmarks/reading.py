"""Time the reading of a large CSV beside `pyarrow.csv.read_csv` alone, and measure its memory.

The file has ids, labels and six decimals, and both readers use two threads. Each time is the best
of several fresh processes. The peak is resident memory above that of the imports. Fewer decimals
raise its ratio to the file, since a value takes 8 bytes however short its text.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.table import warm_up

SHAPES = {
    "binary, 100 models": (100, 2),
    "10 classes, 20 models": (20, 10),
    "regression, 5 models": (5, 0),
}
READERS = {
    "pyarrow": pyarrow.csv.read_csv,
    "qprune": lambda path: read_values(path, None, Options()),
}
BATCH = 5000


def batch(rng, first, models, classes):
    """Rows with an id, a label, and predictions to six decimals."""
    columns = {"id": first + rng.permutation(BATCH)}
    names = [f"c{k}" for k in range(classes)]
    if not classes:
        columns["label"] = rng.normal(size=BATCH).round(6)
    else:
        columns["label"] = rng.choice(["no", "yes"] if classes == 2 else names, BATCH)
    for model in range(models):
        if classes > 2:
            values = rng.dirichlet(np.ones(classes), BATCH).round(6)
            columns |= {f"m{model}_{name}": values[:, k] for k, name in enumerate(names)}
        else:
            columns[f"m{model}"] = rng.random(BATCH).round(6)
    return pa.table(columns)


def write(path, megabytes, models, classes):
    rng, rows = np.random.default_rng(0), 0
    with path.open("wb") as stream:
        while stream.tell() < megabytes * 1e6:
            options = pyarrow.csv.WriteOptions(include_header=not rows, quoting_style="none")
            pyarrow.csv.write_csv(batch(rng, rows, models, classes), stream, options)
            rows += BATCH


def peak_bytes():
    """Linux's own count. That of `getrusage` would include the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def measure(reader, path):
    """Seconds, processor seconds and bytes above those of the imports."""
    warm_up()
    before, began, busy = peak_bytes(), time.perf_counter(), time.process_time()
    READERS[reader](path)
    return time.perf_counter() - began, time.process_time() - busy, peak_bytes() - before


def in_fresh_process(reader, path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, reader, path).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| file | MB | qprune | pyarrow | ratio | ratio of processor time | peak ÷ file |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "predictions.csv"
        for shape in arguments.shapes:
            for megabytes in arguments.megabytes:
                write(path, megabytes, *SHAPES[shape])
                size = path.stat().st_size
                # The readers take turns, so that a busy machine slows both alike.
                runs = np.array(
                    [[in_fresh_process(r, path) for r in READERS] for _ in range(arguments.repeats)]
                )
                bare, ours = runs.min(0)
                print(
                    f"| {shape} | {size / 1e6:.0f} | {ours[0]:.2f} s | {bare[0]:.2f} s "
                    f"| {ours[0] / bare[0]:.2f} | {ours[1] / bare[1]:.2f} "
                    f"| {runs[:, 1, 2].max() / size:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
