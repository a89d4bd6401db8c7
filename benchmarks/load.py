"""Measure `/best` under many clients and a large upload, and jobs a second against workers.

Clients poll `/best` once a second, half of them for one running job, while others wait for that
job's end and one uploads and deletes a dataset again and again. A poll's delay counts from when it
was due, so a stall counts against every poll that it holds up. The target is a 99th percentile
under 100 ms, with no failed request.

For throughput, the target is that two workers do 1.7 times the jobs a second of one. The run fails
if a target is missed. The clients, the API, the workers and the database share one machine, so two
cores leave little margin during an upload.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.cluster import library, running

DEPLOYMENTS = ("embedded", "distributed")
UPLOADS = ("none", "csv", "json")
MOST_MILLISECONDS, LEAST_RATIO = 100, 1.7
ENDLESS = {"method": "eprl", "params": {"episodes": 10**9, "cooling": 0}}
MODELS = 100
BOUNDARY = "qprune-load"
MEDIA_TYPES = {"csv": f"multipart/form-data; boundary={BOUNDARY}", "json": "application/json"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["latency", "throughput"])
    parser.add_argument("--deployments", nargs="+", choices=DEPLOYMENTS, default=DEPLOYMENTS)
    parser.add_argument("--uploads", nargs="+", choices=UPLOADS, default=UPLOADS)
    parser.add_argument("--seconds", type=int, default=20, help="the least for each measurement")
    parser.add_argument("--polling", type=int, default=150, help="clients that ask every second")
    parser.add_argument("--waiting", type=int, default=50, help="clients that wait for the end")
    parser.add_argument("--megabytes", type=int, default=200, help="of each upload")
    arguments = parser.parse_args()
    met = []
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "throughput":
            met += latency(Path(folder), arguments)
        if arguments.only != "latency":
            met += throughput(Path(folder), arguments)
    sys.exit(0 if all(met) else "A target was missed.")


def latency(folder, arguments):
    """Print a row for each deployment and upload, and yield whether it met the target."""
    for kind in set(arguments.uploads) - {"none"}:
        write_body(folder / kind, arguments.megabytes)
    print("| deployment | upload | uploads | polls | failed | median | 99th | slowest | stolen |")
    print("|---|---|---|---|---|---|---|---|---|")
    for deployment in arguments.deployments:
        with running(folder / f"latency-{deployment}", deployment, workers=1) as cluster:
            dataset = cluster.upload(models=40, rows=20_000)
            # Otherwise polls would be cheap only because they all ask the same.
            quick = {"dataset_id": dataset, "estimate": False}
            own = [start(cluster, quick) for _ in range(arguments.polling // 2)]
            for kind in arguments.uploads:
                job = start(cluster, {"dataset_id": dataset, **ENDLESS})
                body = None if kind == "none" else folder / kind
                crowd, before = Crowd(cluster.port, arguments.seconds), psutil.cpu_times()
                polled = own + [job] * (arguments.polling - len(own))
                asyncio.run(crowd.run(polled, [job] * arguments.waiting, body))
                stolen = stolen_since(before)
                assert cluster.call("GET", job)["status"] == "running", "the job ended too soon"
                cluster.call("POST", f"{job}/cancel?wait=60")
                cluster.call("GET", f"{job}/q-table?limit=1")  # Waits for its last checkpoint.
                median, high, slowest = 1000 * np.percentile(crowd.delays, [50, 99, 100])
                upload = f"{kind.upper()}, {body.stat().st_size / 1e6:.0f} MB" if body else kind
                print(
                    f"| {deployment} | {upload} | {crowd.uploads} | {len(crowd.delays):,} "
                    f"| {crowd.failures.total()} | {median:.0f} ms | {high:.0f} ms "
                    f"| {slowest:.0f} ms | {stolen:.0%} |",
                    flush=True,
                )
                if crowd.failures:
                    print(dict(crowd.failures), file=sys.stderr)
                yield high < MOST_MILLISECONDS and not crowd.failures
    print()


def start(cluster, spec):
    """The path of a new job, once it has a best."""
    job = "/v1/jobs/" + cluster.call("POST", "/v1/jobs", json=spec)["id"]
    assert cluster.call("GET", f"{job}/snapshots?wait=60")["items"]
    return job


def stolen_since(before):
    """The share of the cores' time that a virtual machine's host gave to others."""
    now = psutil.cpu_times()
    return (getattr(now, "steal", 0) - getattr(before, "steal", 0)) / (sum(now) - sum(before))


def write_body(path, megabytes):
    """A request's body, ready to send, so that building it takes nothing from the measurement."""
    predictions, labels = library(MODELS, megabytes * 10**6 // (9 * MODELS))
    columns = {f"m{n}": values for n, values in enumerate(predictions)}
    with path.open("wb") as stream:
        if path.name == "json":
            whole = {"predictions": columns, "labels": labels}
            text = json.dumps(whole, default=np.ndarray.tolist, separators=(",", ":"))
            stream.write(text.encode())
            return
        part = 'Content-Disposition: form-data; name="predictions"; filename="oof.csv"'
        stream.write(f"--{BOUNDARY}\r\n{part}\r\n\r\n".encode())
        pyarrow.csv.write_csv(pa.table({"label": labels, **columns}), stream)
        stream.write(f"\r\n--{BOUNDARY}--\r\n".encode())


class Connection:
    """Just enough HTTP/1.1: a full client would take as much processor time as the server."""

    def __init__(self, port):
        self.port, self.reader, self.writer = port, None, None

    async def ask(self, method, path, body=None):
        """The answer's status and body, or the name of what broke the connection."""
        head = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n"
        if body:
            head += f"Content-Type: {MEDIA_TYPES[body.name]}\r\n"
            head += f"Content-Length: {body.stat().st_size}\r\n"
        try:
            async with asyncio.timeout(120):
                return await self.exchange(f"{head}\r\n".encode(), body)
        except (OSError, asyncio.IncompleteReadError) as error:
            self.close()
            return type(error).__name__, b""

    async def exchange(self, head, body):
        if self.writer is None:
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writer.write(head)
        if body:
            with body.open("rb") as stream:
                await asyncio.get_running_loop().sendfile(self.writer.transport, stream)
        answer = await self.reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"(?i)\ncontent-length: (\d+)", answer)
        return int(answer.split()[1]), await self.reader.readexactly(
            int(length[1]) if length else 0
        )

    def close(self):
        if self.writer is not None:
            self.writer.close()
            self.writer = None


class Crowd:
    """Clients that watch jobs, each on a connection of its own, until the last upload is gone."""

    def __init__(self, port, seconds):
        self.port, self.seconds = port, seconds
        self.delays, self.failures, self.uploads = [], Counter(), 0

    async def run(self, polled, awaited, body):
        began = time.monotonic()
        self.end = began + self.seconds
        rng = np.random.default_rng(0)
        # On a loop of its own: while the disk is slow to give the body, the polls must go on.
        work = partial(asyncio.run, self.upload(body) if body else asyncio.sleep(self.seconds))
        self.work = asyncio.create_task(asyncio.to_thread(work))
        waiters = [asyncio.create_task(self.wait(job, rng.random())) for job in awaited]
        await asyncio.gather(self.work, *(self.poll(job, began + rng.random()) for job in polled))
        for waiter in waiters:
            waiter.cancel()

    async def poll(self, job, due):
        with closing(Connection(self.port)) as connection:
            while not self.work.done():
                await asyncio.sleep(due - time.monotonic())
                status, _ = await connection.ask("GET", f"{job}/best")
                # From when the poll was due, or a long stall would count as one slow answer.
                self.delays.append(time.monotonic() - due)
                self.expect(200, status, "poll")
                due += 1

    async def wait(self, job, offset):
        await asyncio.sleep(offset)
        with closing(Connection(self.port)) as connection:
            while self.expect(200, (await connection.ask("GET", f"{job}?wait=10"))[0], "wait"):
                pass

    async def upload(self, body):
        connection = Connection(self.port)
        while time.monotonic() < self.end:
            status, answer = await connection.ask("POST", "/v1/datasets", body)
            if not self.expect(201, status, "upload"):
                break
            self.uploads += 1
            status, _ = await connection.ask("DELETE", f"/v1/datasets/{json.loads(answer)['id']}")
            self.expect(204, status, "delete")
        connection.close()

    def expect(self, wanted, status, what):
        if status != wanted:
            self.failures[f"{what}: {status}"] += 1
        return status == wanted


def throughput(folder, arguments):
    """Print a row for each deployment, and yield whether it met the target."""
    print("| deployment | jobs | jobs a second, one worker | two workers | ratio |")
    print("|---|---|---|---|---|")
    count = 2 * max(1, arguments.seconds // 2)
    for deployment in arguments.deployments:
        rates = []
        for workers in (1, 2):
            with running(folder / f"{deployment}-{workers}", deployment, workers) as cluster:
                dataset = cluster.upload(models=180, rows=6000)
                # A worker's first job also fetches the dataset and loads the compiled code.
                jobs_a_second(cluster, dataset, 2 * workers)
                rates.append(jobs_a_second(cluster, dataset, count))
        one, two = rates
        print(f"| {deployment} | {count} | {one:.2f} | {two:.2f} | {two / one:.2f} |", flush=True)
        yield two / one >= LEAST_RATIO


def jobs_a_second(cluster, dataset, count):
    """From the first submission to the last end, of searches that take about a second."""
    spec = {"dataset_id": dataset, "method": "eprl", "params": {"episodes": 2000}}
    began = time.monotonic()
    jobs = [cluster.call("POST", "/v1/jobs", json=spec | {"seed": seed}) for seed in range(count)]
    for job in jobs:
        ended = cluster.call("GET", f"/v1/jobs/{job['id']}?wait=60")
        assert ended["status"] == "succeeded", ended
    return count / (time.monotonic() - began)


if __name__ == "__main__":
    main()
