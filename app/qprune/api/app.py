"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.concurrency import run_in_threadpool

from qprune.api.dashboard import install_dashboard
from qprune.api.dependencies import Resources, refuse_ignored_input
from qprune.api.errors.handlers import install_handlers
from qprune.api.middleware.gate import Gate
from qprune.api.middleware.request_log import RequestLog
from qprune.api.openapi.document import completed
from qprune.api.routes import datasets, ensembles, jobs, projects, service
from qprune.formats.tables.table import warm_up

_DESCRIPTION = """
Send your models' validation predictions and the labels; get back the small ensemble worth
deploying. One request is enough: `curl -F predictions=@oof.csv 'localhost:8000/v1/jobs?wait=30'`
"""


def create_app(resources: Resources) -> FastAPI:
    """The API on a migrated database. It starts and stops the workers, and their reconciler."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(resources.workers.start, resources.polls.notify)
        try:
            await run_in_threadpool(warm_up)
            yield
        finally:
            await run_in_threadpool(resources.workers.stop)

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
    app.state.resources = resources
    for routes in (jobs, ensembles, datasets, projects, service):
        app.include_router(routes.router, dependencies=[Depends(refuse_ignored_input)])
    app.include_router(service.probes)
    install_dashboard(app)
    install_handlers(app)
    app.add_middleware(Gate, resources.settings)
    # `add_middleware` would put it inside the layer that answers a crash.
    app.middleware_stack = RequestLog(app.build_middleware_stack())
    # The document is written when it is first asked for, so that no start waits for it.
    generate = app.openapi
    app.openapi = cache(lambda: completed(generate()))  # type: ignore[method-assign]
    return app
