"""The routes that an orchestrator probes and Prometheus scrapes."""

import asyncio

from fastapi import APIRouter, Request, Response

from qprune.api.errors.problems import ProblemError, documented
from qprune.api.monitoring.metrics import exposition
from qprune.api.monitoring.probes import Probes
from qprune.api.schemas import Health, Readiness

router = APIRouter(tags=["service"])


@router.get("/healthz")
async def get_health() -> Health:
    """Liveness: answers 200 as long as the process runs."""
    return Health(status="ok")


@router.get("/readyz", responses=documented("unavailable"))
async def get_readiness(request: Request) -> Readiness:
    """Readiness: answers 200 if the database does. The body reports the broker and the workers."""
    probes: Probes = request.app.state.probes
    database, workers = await asyncio.gather(probes.database(), probes.workers())
    if not database:
        raise ProblemError("unavailable", "The database does not answer. Try again shortly.")
    # Still 200: jobs are accepted and results are read, so this server should keep its traffic.
    degraded = workers.broker == "down" or not workers.workers
    return Readiness(status="degraded" if degraded else "ok", database="up", **vars(workers))


@router.get("/metrics", include_in_schema=False)
async def get_metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format. It answers even if the database or broker is down."""
    probes: Probes = request.app.state.probes
    jobs, workers = await asyncio.gather(probes.statistics(), probes.workers())
    # Not in the requests' threads, which a frozen database can use up.
    text = await asyncio.to_thread(exposition, request.app.state.request_metrics, jobs, workers)
    return Response(text, media_type="text/plain; version=0.0.4")
