"""What the store's transactions cost Postgres, and the rate at which it saturates.

The store's real transactions run with `fsync` on and many ended jobs in the table. `pgbench`
repeats them as fast as Postgres accepts them, and then the CPU time of Postgres's own processes is
measured for each kind of work. A short job is submitted on a stored dataset, claimed, saved,
finished and read. A backlog costs more, because claims and running jobs both look through the
waiting jobs. Uploads and large checkpoints are not included.
"""

import argparse
import os
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import sqlalchemy as sa

from benchmarks.replay import record, replay
from qprune.settings import Settings
from qprune.store import jobs, tables
from qprune.store.datasets import find_stored
from qprune.store.db.database import Database
from qprune.store.leases import claim
from qprune.store.statistics import read_statistics
from qprune_worker.runner import CHECKPOINT_SECONDS, CHUNK_SECONDS, SAVE_SECONDS
from tests.servers import Postgres
from tests.store import samples

TENANT = samples.TENANT
LEASE_SECONDS = 600
CONNECTIONS = (1, 2, 4, 16, 64)
CHECKPOINT = os.urandom(64 * 2**10)


class DurablePostgres(Postgres):
    def command(self):
        return [*super().command(), "-c", "fsync=on"]

    def cpu_seconds(self):
        server = psutil.Process(self.process.pid)
        total = sum(server.cpu_times()[:4])  # With the children that have ended.
        for child in server.children():
            with suppress(psutil.NoSuchProcess):
                total += sum(child.cpu_times()[:2])
        return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=int, default=100_000, help="ended jobs in the table")
    parser.add_argument("--backlog", type=int, default=1000, help="waiting jobs, in the last rows")
    parser.add_argument("--repeats", type=int, default=60)
    parser.add_argument("--seconds", type=int, default=5, help="of each saturated run")
    arguments = parser.parse_args()
    with (
        DurablePostgres() as postgres,
        closing(Database(Settings(database_url=postgres.new_database()))) as db,
    ):
        db.migrate()
        run(postgres, db, arguments)


def run(postgres, db, arguments):
    def measure(name, operation, repeats=arguments.repeats):
        for _ in range(10):  # Until the driver has prepared the statements.
            operation()
        cpu, written = postgres.cpu_seconds(), wal_bytes(db)
        for _ in range(repeats):
            operation()
        cpu = (postgres.cpu_seconds() - cpu) / repeats
        written = (wal_bytes(db) - written) / repeats
        rate = f"{1 / cpu:,.0f}" if cpu else "too few repeats"
        print(f"{name:42}{cpu * 1000:8.2f}{written / 1024:9.1f}{rate:>16}", flush=True)

    first = samples.submit(db)
    finish(claim(db, "worker", LEASE_SECONDS))
    copy_job(db, first.id, arguments.history)

    def submit():
        return jobs.create_job(db, TENANT, first.dataset_id, first.spec, max_unfinished=10**6)

    def short_job():
        submit()
        lease = claim(db, "worker", LEASE_SECONDS)
        finish(lease)
        job = lease.job
        for _ in range(3):  # A waiting caller looks at each change.
            jobs.get_job(db, TENANT, job.id)
        jobs.get_result(db, TENANT, job.id)

    submit()
    held = claim(db, "worker", LEASE_SECONDS)

    def second_of_search():
        for _ in range(round(1 / CHUNK_SECONDS)):
            held.interrupts()
        for _ in range(round(1 / SAVE_SECONDS - 1 / CHECKPOINT_SECONDS)):
            held.save(samples.update())
        held.save(samples.update(checkpoint=CHECKPOINT))

    def poll():
        return jobs.find_jobs(db, [held.job.id])

    # Each connection works on a copy of its own, as each worker has its own job.
    copy_job(db, held.job.id, max(CONNECTIONS))
    own = f"('{held.job.id[:-8]}' || lpad(CAST(CAST(:client_id AS int) + 1 AS text), 8, '0'))"
    print(f"{'saturated, by connections':42}", *(f"{count:7}" for count in CONNECTIONS))
    for name, operation in (("polls a second", poll), ("busy workers", second_of_search)):
        script = record(db, operation).replace(f"'{held.job.id}'", own)
        rates = (replay(postgres, db, script, count, arguments.seconds) for count in CONNECTIONS)
        print(f"{name:42}", *(f"{rate:7,.0f}" for rate in rates), flush=True)
    with db.read() as connection:
        saved = sa.select(sa.func.count()).where(tables.jobs.c.checkpoint_version > 1)
        assert connection.scalar(saved) > 1, "the connections shared one row"

    print(f"\n{'':42}{'CPU ms':>8}{'WAL KiB':>9}{'a core-second':>16}")
    measure("a poll", poll, 10 * arguments.repeats)
    for suffix in ("", f", {arguments.backlog:,} waiting"):
        if suffix:
            copy_job(db, submit().id, arguments.backlog - 1)
        measure(f"a short job's life{suffix}", short_job)
        measure(f"a second of a running job{suffix}", second_of_search, arguments.repeats // 2)
        measure(f"a scrape{suffix}", lambda: read_statistics(db), 5 * arguments.repeats)


def finish(lease):
    """What a worker does for a job that ends within its first chunk."""
    find_stored(lease.db, lease.tenant, lease.job.dataset_id)
    lease.save(samples.update(1))
    lease.interrupts()
    last = replace(samples.update(2), checkpoint=CHECKPOINT)
    lease.finish(last, "converged", samples.result(2))


def copy_job(db, job_id, count):
    """Fill the table with copies of a job's row, and let Postgres settle."""
    number = sa.func.lpad(sa.cast(sa.func.generate_series(1, count), sa.Text), 8, "0")
    new_id = sa.func.concat(job_id[:-8], number)
    columns = [new_id if column.name == "id" else column for column in tables.jobs.c]
    copies = sa.select(*columns).where(tables.jobs.c.id == job_id)
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(sa.insert(tables.jobs).from_select(list(tables.jobs.c), copies))
        connection.exec_driver_sql("VACUUM ANALYZE jobs")


def wal_bytes(db):
    with db.read() as connection:
        return int(connection.scalar(sa.text("SELECT pg_current_wal_lsn() - '0/0'")))


if __name__ == "__main__":
    main()
