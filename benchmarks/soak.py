"""Run many jobs on the distributed deployment while its parts fail, and check every one.

The oldest job is starved if later jobs get more than 30 slices of work during one of its waits.
Triggers in the database count those slices and each job's endings. Clients repeat a request with
the same `Idempotency-Key` after a 503 or no answer. Results are compared whole, but for a
snapshot's `elapsed` and `seq`.

A process that is often killed cannot show a leak, so more jobs follow without faults; a slow leak
would still not show. `QPRUNE_MAX_CRASHES` is high, so that no job is blamed for the faults.
Postgres is shut down in good order and runs without `fsync`: power loss is not tested.
"""

import argparse
import json
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import psycopg
import redis

from benchmarks.cluster import library, running
from tests.receivers import CALLBACKS_ON, Receiver
from tests.servers import wait_until

LEASE_SECONDS = 3
SETTINGS = {
    "lease_seconds": LEASE_SECONDS,
    "slice_seconds": 0.5,
    "reconcile_seconds": 0.5,
    # The faults are not the jobs' doing, so none may be given up as one that kills its workers.
    "max_crashes": 100,
}
SHORT = [
    {"method": "auto", "params": {"episodes": 30}, "estimate": False},
    {"method": "auto", "params": {"episodes": 10}, "max_members": 3},
    {"method": "eprl", "params": {"episodes": 100}},
    {"method": "lattice", "params": {"steps": 200, "combiner": "mean"}},
    {"method": "forward_selection"},
]
LONG = {"method": "eprl", "params": {"episodes": 20_000, "cooling": 0}}
LONG_SHARE = 0.03
SEEDS = 3
PATIENCE_SECONDS = 120
"""Once no job has ended for this long, the rest count as lost."""
MOST_SLICES_AHEAD = 30
"""The oldest job has starved if later ones get so many slices of work during one wait of its."""
GROWTH_SHARE = 0.2
"""Of the short jobs, those that first add a model to their dataset."""
MOST_GROWTH = 1.15

# The API shows only a job's latest ending, so the database notes each one as it commits.
# It also notes the work that other jobs get while the oldest waits, and each commit that
# leaves a project with a held job, or with another job than its history ends on.
AUDIT = """
CREATE TABLE endings (job_id text);
CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO endings VALUES (NEW.id); RETURN NULL; END';
CREATE TRIGGER note_ending AFTER UPDATE OF finished_at ON jobs
    FOR EACH ROW WHEN (NEW.finished_at IS NOT NULL) EXECUTE FUNCTION note_ending();

CREATE TABLE overtakings (job_id text, token integer, seconds float);
CREATE FUNCTION note_overtaking() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO overtakings SELECT id, token, NEW.served_seconds - OLD.served_seconds FROM (
        SELECT * FROM jobs WHERE status IN ('queued', 'running') ORDER BY id LIMIT 1
    ) AS oldest WHERE worker IS NULL AND id < NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER note_overtaking AFTER UPDATE OF served_seconds ON jobs
    FOR EACH ROW EXECUTE FUNCTION note_overtaking();

CREATE TABLE lapses (kind text);
CREATE FUNCTION note_lapse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO lapses SELECT 'held' FROM projects JOIN jobs ON id = job_id
        WHERE projects.name = NEW.name AND (held IS NOT NULL OR id = held_job_id);
    INSERT INTO lapses SELECT 'current' FROM projects LEFT JOIN jobs ON id = job_id
        WHERE projects.name = NEW.name AND OLD.job_id IS NOT NULL AND (
            status = 'succeeded' AND id = (SELECT entry->>'job_id' FROM project_history
                WHERE project = NEW.name ORDER BY position DESC LIMIT 1)
        ) IS NOT TRUE;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER note_lapse AFTER UPDATE ON projects DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION note_lapse();
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--projects", type=int, default=3)
    parser.add_argument("--pause", type=float, default=3, help="mean seconds between faults")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="qprune-soak-"))
    print(f"Unless every check passes, the logs stay in {folder}.", flush=True)
    with (
        Receiver() as receiver,
        running(folder, "distributed", workers=2, **SETTINGS, **CALLBACKS_ON) as cluster,
    ):
        failures = soak(cluster, receiver, arguments)
    if failures:
        sys.exit(f"Failed: {'; '.join(failures)}.")
    shutil.rmtree(folder)


def soak(cluster, receiver, arguments):
    """Print the checks, and return the names of those that failed."""
    rng = random.Random(arguments.seed)
    small, large = cluster.upload(models=12, rows=500), cluster.upload(models=30, rows=4000)
    short = [s | {"dataset_id": small, "seed": seed} for s in SHORT for seed in range(SEEDS)]
    long = [LONG | {"dataset_id": large, "seed": seed} for seed in range(SEEDS)]
    growing = [spec | {"grow": True} for spec in short]
    specs = short + growing + long

    def draw_short():
        return rng.choice(growing if rng.random() < GROWTH_SHARE else short)

    plan = [
        rng.choice(long) if rng.random() < LONG_SHARE else draw_short()
        for _ in range(arguments.jobs)
    ]

    with Callers(cluster.url, receiver.url, arguments.clients + arguments.projects) as callers:
        expected = [job.result() for job in callers.submit("quiet", specs)]
        assert all(answer and answer["status"] == "succeeded" for answer in expected), expected
        with psycopg.connect(cluster.database_url) as database:
            database.execute(AUDIT)

        began, faults = time.monotonic(), Faults(cluster, receiver, rng)
        owners = [
            Owner(callers, f"project-{n}", n + arguments.seed) for n in range(arguments.projects)
        ]
        is_over = threading.Event()
        feeds = [ThreadPoolExecutor.submit(callers, owner.run, is_over) for owner in owners]
        jobs = callers.submit("soak", plan)
        while pending := wait(jobs, arguments.pause * rng.uniform(0.5, 1.5)).not_done:
            if callers.gave_up.is_set():
                break
            fault = faults.inflict()
            print(f"{time.monotonic() - began:4.0f} s {len(pending):5} left  {fault}", flush=True)
        answers = [job.result() for job in jobs]
        seconds = time.monotonic() - began
        is_over.set()
        of_projects = sum((feed.result() for feed in feeds), Counter())

        # A process that is killed every few seconds cannot show a leak, so these run undisturbed.
        sizes = []
        for batch in range(5):
            calm = [draw_short() for _ in range(arguments.jobs // 10)]
            answers += [job.result() for job in callers.submit(f"calm-{batch}", calm)]
            plan += calm
            sizes.append([resident(node) for node in (cluster.api, *cluster.workers)])

    with psycopg.connect(cluster.database_url, autocommit=True) as database:
        with_callback = "SELECT id FROM jobs WHERE status = 'succeeded' AND project IS NULL"
        ended = {id for [id] in database.execute(with_callback)}
        lapses = Counter(kind for [kind] in database.execute("SELECT kind FROM lapses"))
        with suppress(AssertionError):
            wait_until(lambda: ended <= acknowledged(receiver), "callbacks", PATIENCE_SECONDS)
        waits = database.execute("SELECT sum(seconds) FROM overtakings GROUP BY job_id, token")
        slices_ahead = [seconds / SETTINGS["slice_seconds"] for [seconds] in waits]
        grown = database.execute(
            "SELECT name FROM datasets WHERE parent_id IS NOT NULL AND name LIKE '%-%'"
        ).fetchall()
        rows = database.execute(
            "SELECT spec->>'name', (SELECT count(*) FROM endings WHERE job_id = id), token "
            "FROM jobs WHERE spec->>'name' NOT LIKE 'quiet%'"
        ).fetchall()
    stored = Counter(name for name, _, _ in rows)
    wrong = [
        (spec, answer)
        for spec, answer in zip(plan, answers, strict=True)
        if answer and answer != expected[specs.index(spec)]
    ]
    for spec, answer in wrong[:3]:
        usual = expected[specs.index(spec)]
        print(spec, {k: (v, usual[k]) for k, v in answer.items() if v != usual.get(k)})
    first, last = np.array(sizes[0]), np.array(sizes[-1])
    checks = {
        "jobs lost": answers.count(None) + of_projects["lost"],
        "jobs starved": sum(slices > MOST_SLICES_AHEAD for slices in slices_ahead),
        "jobs stored twice": sum(count > 1 for count in stored.values()),
        "jobs not finished exactly once": sum(endings != 1 for _, endings, _ in rows),
        "results unlike the undisturbed one": len(wrong),
        "grown datasets stored twice": len(grown) - len(set(grown)),
        "times that a project had not one current job": lapses["current"] + of_projects["astray"],
        "times that a held job was served": lapses["held"] + of_projects["held served"],
        "bad batches that were not held": of_projects["bad deployed"],
        "callbacks never delivered": len(ended - acknowledged(receiver)),
        "callbacks of a job that had not ended": sum(
            json.loads(request.body)["status"] != "succeeded" for request in receiver.requests
        ),
        "error answers other than 503": len(callers.errors),
        f"processes that grew by over {MOST_GROWTH - 1:.0%}": sum(last > MOST_GROWTH * first),
    }
    print(*callers.errors[:10], sep="\n")
    print(f"{arguments.jobs:,} jobs in {seconds:.0f} s under {faults.counts.total()} faults")
    print(f"faults: {dict(faults.counts)}\nrequests repeated: {dict(Counter(callers.retries))}")
    print(f"projects: {dict(of_projects)}")
    print(f"the slowest job took {max(callers.durations):.0f} s")
    print(f"the most slices that went ahead of the oldest job: {max(slices_ahead, default=0):.0f}")
    print(f"{len(grown):,} grown datasets; {len(receiver.requests):,} attempts at callbacks")
    print(f"jobs that a worker held when it was hit: {faults.jobs_hit}")
    print(f"jobs claimed more than once: {sum(token > 1 for _, _, token in rows)}")
    print(f"MB of the API and each worker, after each calm batch: {sizes}")
    print("\n| check | count |\n|---|---|")
    for name, count in checks.items():
        print(f"| {name} | {count} |")
    return [name for name, count in checks.items() if count]


def acknowledged(receiver):
    """The jobs whose callbacks the receiver has accepted."""
    return {r.headers["webhook-id"] for r in list(receiver.requests) if r.status == 204}


def resident(node):
    """Megabytes of a command and its children."""
    total = 0
    for process in node.processes():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return round(total / 1e6)


class Callers(ThreadPoolExecutor):
    """Clients that each submit a job, wait for its result, and repeat what got no answer."""

    def __init__(self, url, callback_url, count):
        super().__init__(count)
        self.callback_url = callback_url
        self.added_model = library(models=13, rows=500)[0][-1].tolist()
        limits = httpx.Limits(max_keepalive_connections=count)
        self.client = httpx.Client(base_url=url, timeout=60, limits=limits, trust_env=False)
        self.errors, self.retries, self.durations = [], [], []
        self.gave_up, self.last_end = threading.Event(), time.monotonic()

    def __exit__(self, *error):
        self.gave_up.set()
        self.shutdown()
        self.client.close()

    def submit(self, batch, specs):
        start = super().submit
        return [start(self.run, f"{batch}-{n}", spec) for n, spec in enumerate(specs)]

    def run(self, name, spec):
        """What the job answered, without its timings; None if it was lost."""
        spec = spec | {"name": name, "callback_url": self.callback_url}
        if spec.pop("grow", False):
            body = {"predictions": {"added": self.added_model}, "options": {"name": name}}
            path, key = f"/v1/datasets/{spec['dataset_id']}/models", f"{name}-dataset"
            if not (grown := self.ask("POST", path, json=body, headers={"Idempotency-Key": key})):
                return None
            spec["dataset_id"] = grown["id"]
        submission = {"json": spec, "headers": {"Idempotency-Key": name}}
        # The wait keeps the request open, so that a killed API leaves a job unacknowledged.
        began = time.monotonic()
        job = self.ask("POST", "/v1/jobs?wait=5", **submission)
        while job and job["finished_at"] is None:
            job = self.ask("GET", f"/v1/jobs/{job['id']}?wait=10")
        if not job:
            return None
        self.last_end = time.monotonic()
        self.durations.append(self.last_end - began)
        answer = {field: job[field] for field in ("status", "stop_reason", "error", "progress")}
        if job["status"] != "succeeded":
            return answer
        result = self.ask("GET", f"/v1/jobs/{job['id']}/result")
        if not result:
            return None
        # How many snapshots lead to the last one depends on when the worker reported.
        for snapshot in filter(None, (result["best"], result["policy"])):
            del snapshot["elapsed"], snapshot["seq"]
        return answer | result

    def ask(self, method, path, **keywords):
        while time.monotonic() < self.last_end + PATIENCE_SECONDS and not self.gave_up.is_set():
            try:
                response = self.client.request(method, path, **keywords)
            except httpx.TransportError:
                self.retries.append("no answer")
            else:
                if response.is_success:
                    return response.json()
                if response.status_code != 503:
                    self.errors.append(f"{method} {path}: {response.status_code} {response.text}")
                    return None
                self.retries.append("503")
            time.sleep(0.5)
        self.gave_up.set()
        return None


class Owner:
    """Feeds a project in rounds, polls it meanwhile, and counts what it sees."""

    def __init__(self, callers, name, seed):
        self.ask, self.name, self.path = callers.ask, name, f"/v1/projects/{name}"
        self.rng, self.counts, self.current = np.random.default_rng(seed), Counter(), None
        self.predictions, self.labels = library(models=8, rows=50_000)

    def run(self, is_over):
        try:
            first = self.submit("POST", "/v1/jobs", self.batch(job={"project": self.name}))
            while True:
                good = self.submit("POST", f"{self.path}/rows", self.batch())
                bad = self.submit("POST", f"{self.path}/rows", self.batch(flipped=True))
                self.counts.update({"bad batches": 1, "bad deployed": int(not bad["held"])})
                self.promote([bad, first, good][self.rng.integers(3)])
                self.submit("DELETE", f"{self.path}/batches/{bad['dataset_id']}")
                if is_over.is_set():
                    return self.counts
        except LookupError:
            return self.counts + Counter(lost=1)

    def batch(self, flipped=False, **fields):
        rows = self.rng.choice(len(self.labels), 300, replace=False)
        labels = np.where((self.labels[rows] == "yes") ^ flipped, "yes", "no").tolist()
        predictions = {f"m{n}": own[rows].tolist() for n, own in enumerate(self.predictions)}
        return {"predictions": predictions, "labels": labels, **fields}

    def answer(self, method, path, **keywords):
        if (answer := self.ask(method, path, **keywords)) is None:
            raise LookupError(path)
        return answer

    def submit(self, method, path, body=None):
        self.counts["jobs"] += 1
        key = {"Idempotency-Key": f"{self.name}-{self.counts['jobs']}"}
        job, before, served = self.answer(method, path, json=body, headers=key), self.current, []
        while job["finished_at"] is None:
            served += [self.served()] if before else []
            job = self.answer("GET", f"/v1/jobs/{job['id']}?wait=1")
        self.current = before if job["held"] else job["id"]
        served.append(last := self.served())
        self.counts.update(
            {
                "lost": int(job["status"] != "succeeded"),
                "held": int(bool(job["held"])),
                "held served": served.count(job["id"]) if job["held"] else 0,
                "astray": int(last != self.current or not {*served} <= {before, self.current}),
            }
        )
        return job

    def promote(self, job):
        self.answer("POST", f"{self.path}/promote", json={"job_id": job["id"]})
        self.current = job["id"]
        self.counts.update(promotions=1, astray=int(self.served() != self.current))

    def served(self):
        return self.answer("GET", self.path)["job_id"]


class Faults:
    """Each fault is undone, as a supervisor would, before the next."""

    def __init__(self, cluster, receiver, rng):
        self.cluster, self.receiver, self.rng = cluster, receiver, rng
        self.counts, self.deck, self.jobs_hit = Counter(), [], 0

    def inflict(self):
        # Drawn without replacement, so that a short run meets every kind.
        if not self.deck:
            self.deck = [
                *(self.kill_worker, self.freeze_worker, self.kill_api),
                *(self.flush_redis, self.restart_redis, self.restart_postgres),
                self.refuse_callbacks,
            ]
            self.rng.shuffle(self.deck)
        fault = self.deck.pop()
        fault()
        name = fault.__name__.replace("_", " ")
        self.counts[name] += 1
        return name

    def kill_worker(self):
        worker = self.stop_a_worker()
        worker.kill()
        worker.start()

    def freeze_worker(self):
        worker = self.stop_a_worker()
        time.sleep(LEASE_SECONDS + 1)
        worker.signal(signal.SIGCONT)

    def kill_api(self):
        self.cluster.api.kill()
        self.cluster.api.start()
        self.cluster.api.command.printed("listens on")

    def flush_redis(self):
        with redis.Redis.from_url(self.cluster.redis.url(0)) as client:
            client.flushall()

    def restart_redis(self):
        self.cluster.redis.restart()

    def restart_postgres(self):
        self.cluster.postgres.restart()

    def refuse_callbacks(self):
        self.receiver.status = 503
        time.sleep(2)
        self.receiver.status = 204

    def stop_a_worker(self):
        worker = self.rng.choice(self.cluster.workers)
        worker.signal(signal.SIGSTOP)
        pids = {str(process.pid) for process in worker.processes()}
        with psycopg.connect(self.cluster.database_url) as database:
            holders = database.execute("SELECT worker FROM jobs WHERE worker IS NOT NULL")
            self.jobs_hit += sum(name.rpartition("-")[2] in pids for [name] in holders)
        return worker


if __name__ == "__main__":
    main()
