"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool

from qprune.api.dashboard import install_dashboard
from qprune.api.dependencies import Resources, refuse_unknown_query
from qprune.api.errors.handlers import install_handlers
from qprune.api.errors.problems import documented
from qprune.api.middleware.guards import install_guards
from qprune.api.middleware.request_log import RequestLog
from qprune.api.middleware.rewriting import HeadAsGet, JoinIfNoneMatch, UnderPrefix
from qprune.api.monitoring.metrics import RequestMetrics
from qprune.api.monitoring.probes import Probes
from qprune.api.openapi.document import complete
from qprune.api.polling.changes import Changes
from qprune.api.polling.qtables import QTables
from qprune.api.routes import callbacks, datasets, ensembles, health, jobs, methods, projects
from qprune.formats.tables.caps import Caps
from qprune.formats.tables.table import warm_up
from qprune.settings import Settings
from qprune.store.db.database import Database
from qprune.workers import Workers

_PREFIX = "/v1"
_DESCRIPTION = """
Send your models' validation predictions and the labels; get back the small ensemble worth
deploying. One request is enough: `curl -F predictions=@oof.csv 'localhost:8000/v1/jobs?wait=30'`
"""


def create_app(settings: Settings, db: Database, workers: Workers, changes: Changes) -> FastAPI:
    """The API on a migrated database. It starts and stops `workers`, and their reconciler."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(workers.start, changes.notify)
        try:
            await run_in_threadpool(warm_up)
            yield
        finally:
            await run_in_threadpool(workers.stop)

    app = FastAPIOffline(
        title="qprune",
        version=version("qprune"),
        description=_DESCRIPTION,
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
        # Otherwise Swagger UI would ask an online validator about the document.
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.resources = Resources(settings, db, workers, changes, QTables(db), _caps(settings))
    app.state.probes = Probes(settings, db, workers)
    app.state.request_metrics = metrics = RequestMetrics()
    for routes in (jobs, ensembles, datasets, projects, methods, callbacks):
        app.include_router(
            routes.router,
            prefix=_PREFIX,
            dependencies=[Depends(refuse_unknown_query)],
            responses=documented("invalid-input", "unavailable"),
        )
    app.include_router(health.router)
    install_dashboard(app)
    install_handlers(app)
    install_guards(app, settings)
    app.add_middleware(HeadAsGet)
    app.add_middleware(JoinIfNoneMatch)
    app.add_middleware(UnderPrefix, prefix=settings.path_prefix)
    _document_on_demand(app)
    # `add_middleware` would put it inside the layer that answers a crash.
    app.middleware_stack = RequestLog(app.build_middleware_stack(), metrics, _PREFIX)
    return app


def _document_on_demand(app: FastAPI) -> None:
    """Write the OpenAPI document when it is first asked for, so that no start waits for it."""
    generate = app.openapi

    @cache
    def document() -> dict[str, Any]:
        generated = generate()
        complete(generated)
        return generated

    app.openapi = document  # type: ignore[method-assign]


def _caps(settings: Settings) -> Caps:
    return Caps(
        bytes=settings.max_upload_bytes,
        unpacked_bytes=settings.max_unpacked_bytes,
        files=settings.max_files,
        nesting=settings.max_nesting,
        models=settings.max_models,
        rows=settings.max_rows,
        classes=settings.max_classes,
        cells=settings.max_cells,
        name_length=settings.max_name_length,
    )
