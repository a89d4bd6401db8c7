"""The Prometheus metrics: this server's requests, and the whole service's jobs and workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from qprune.engine.spec.metrics import METRICS
from qprune.store.statistics import DURATION_BOUNDS, Statistics
from qprune.workers import WorkersStatus

_LOSS_RATIOS = (1, 1.1, 1.25, 1.5, 2)
_PROCESS = ProcessCollector(registry=None)

REQUEST_SECONDS = Histogram(
    "qprune_request_duration_seconds",
    "The time from a request's headers to the end of its answer.",
    ["method", "route", "status"],
    # A request may wait for a minute on purpose.
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 65),
    registry=None,
)


@dataclass(frozen=True)
class Scrape(Collector):
    """Figures that are unknown are left out, since a zero would be false."""

    jobs: Statistics | None
    workers: WorkersStatus

    def collect(self) -> Iterator[Metric]:
        yield from _PROCESS.collect()
        for family in REQUEST_SECONDS.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            yield family
        yield _gauge("database_up", "1 if the database answers.", self.jobs is not None)
        if self.workers.broker is not None:
            yield _gauge("broker_up", "1 if Redis answers.", self.workers.broker == "up")
        if self.workers.broker != "down":
            yield _gauge("workers", "Worker processes that take jobs.", self.workers.workers)
        if self.jobs is not None:
            yield from _job_metrics(self.jobs)
            yield from _project_metrics(self.jobs)


def _job_metrics(jobs: Statistics) -> Iterator[Metric]:
    yield _gauge("jobs_queued", "Jobs that no worker has started.", jobs.queued)
    yield _gauge(
        "oldest_queued_seconds", "The age of the oldest queued job.", jobs.oldest_queued_seconds
    )
    yield _gauge("jobs_running", "Jobs that a worker is running now.", jobs.running)
    yield _gauge("jobs_paused", "Started jobs that wait for a worker.", jobs.paused)
    yield CounterMetricFamily(
        "qprune_recoveries", "Jobs taken back from a lost worker.", jobs.recoveries
    )
    durations = HistogramMetricFamily(
        "qprune_job_duration_seconds",
        "The time from a job's submission to its end.",
        labels=["status"],
    )
    bounds = [floatToGoString(bound) for bound in DURATION_BOUNDS]  # type: ignore[no-untyped-call]
    for status in ("succeeded", "failed", "cancelled"):
        counts = accumulate(jobs.ended[status, bucket] for bucket in range(len(bounds)))
        buckets = list(zip(bounds, counts, strict=True))
        durations.add_metric([status], buckets, jobs.ended_seconds.get(status, 0.0))
    yield durations


def _project_metrics(figures: Statistics) -> Iterator[Metric]:
    """A scrape needs no key, so these are counts of projects, with no name and no score."""
    yield _gauge("projects", "Projects.", figures.projects)
    yield _gauge("projects_held", "Projects whose last job was held.", figures.projects_held)
    family = GaugeMetricFamily(
        "qprune_track_record_projects",
        "Projects whose loss on their latest batch is at most `ratio` times the one in `against`.",
        labels=["against", "ratio"],
    )
    for against, field in {"expected": "expected", "best_single": "best_single_score"}.items():
        losses = [
            (METRICS[batch.metric].loss(batch.score), METRICS[batch.metric].loss(other))
            for batch in figures.latest_batches
            if batch.score is not None and (other := getattr(batch, field)) is not None
        ]
        for ratio in _LOSS_RATIOS:
            family.add_metric([against, str(ratio)], sum(a <= ratio * b for a, b in losses))
        family.add_metric([against, "+Inf"], len(losses))
    yield family


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"qprune_{name}", meaning, value)
