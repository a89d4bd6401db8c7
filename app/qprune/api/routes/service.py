"""The routes about the service itself, and those that an orchestrator or Prometheus calls."""

import asyncio
import base64

from fastapi import APIRouter, Response
from prometheus_client import generate_latest

from qprune.api.dependencies import Caller, Service
from qprune.api.errors.problems import Kind, ProblemError, documented
from qprune.api.monitoring.metrics import Scrape
from qprune.api.schemas import CallbackSecrets, Health, Readiness
from qprune.callbacks import signing_keys
from qprune.engine.spec.methods import Catalogue, catalogue

router = APIRouter(prefix="/v1", tags=["service"])
probes = APIRouter(tags=["service"])


@router.get("/methods")
def list_methods() -> Catalogue:
    """The methods with their parameters' schemas, and the metrics."""
    return catalogue()


@router.get("/callback-secrets", responses=documented(Kind.NOT_FOUND))
def get_callback_secrets(caller: Caller, response: Response) -> CallbackSecrets:
    """The secrets that sign this tenant's callbacks, and no other tenant's."""
    keys = signing_keys(caller.service.settings, caller.tenant)
    if keys and not caller.service.settings.api_keys:
        raise ProblemError(
            Kind.NOT_FOUND,
            "A server without API keys signs with QPRUNE_WEBHOOK_SECRET itself, and shows it to "
            "nobody. Ask the operator for it.",
        )
    response.headers["Cache-Control"] = "no-store"
    return CallbackSecrets(secrets=[f"whsec_{base64.b64encode(key).decode()}" for key in keys])


@probes.get("/healthz")
async def get_health() -> Health:
    """Liveness: answers 200 as long as the process runs."""
    return Health(status="ok")


@probes.get("/readyz", responses=documented(Kind.UNAVAILABLE))
async def get_readiness(service: Service) -> Readiness:
    """Readiness: answers 200 if the database does. The body reports the broker and the workers."""
    is_down, workers = await asyncio.gather(service.is_database_down(), service.workers_status())
    if is_down:
        raise ProblemError(Kind.UNAVAILABLE, "The database does not answer. Try again shortly.")
    # Still 200: jobs are accepted and results are read, so this server should keep its traffic.
    degraded = workers.broker == "down" or not workers.workers
    return Readiness(status="degraded" if degraded else "ok", database="up", **dict(workers))


@probes.get("/metrics", include_in_schema=False)
async def get_metrics(service: Service) -> Response:
    """Metrics in Prometheus's text format. It answers even if the database or broker is down."""
    jobs, workers = await asyncio.gather(service.statistics(), service.workers_status())
    # Not in the requests' threads, which a frozen database can use up.
    text = await asyncio.to_thread(generate_latest, Scrape(jobs, workers))
    return Response(text, media_type="text/plain; version=0.0.4")
