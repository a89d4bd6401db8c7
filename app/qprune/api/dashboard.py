"""Serves the dashboard's files under a strict content security policy."""

import base64
import hashlib
import os
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_WEB = Path(__file__).parents[1] / "web"
_PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))

# Plotly adds an empty <style> and fills it through the CSSOM, which only a script can do.
_EMPTY_STYLE = base64.b64encode(hashlib.sha256(b"").digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_EMPTY_STYLE}'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # The files' names carry no version, so a browser must check its copies after an upgrade.
    "Cache-Control": "no-cache",
}


def install_dashboard(app: FastAPI) -> None:
    app.add_route("/", _page, include_in_schema=False)
    app.mount("/assets", _Assets(directory=_WEB / "assets"))


def _page(_: Request) -> Response:
    html = (_WEB / "index.html").read_text(encoding="utf-8")
    return HTMLResponse(html.replace("<!-- style guards -->", _style_guards()), headers=_HEADERS)


@cache
def _style_guards() -> str:
    """Plotly inlines a style sheet for maps, unless an element already has that sheet's id."""
    ids = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _PLOTLY.read_bytes())
    return "".join(f'<template id="{name.decode()}"></template>' for name in ids)


class _Assets(StaticFiles):
    """Our own files, and the script that the plotly package ships."""

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        if path == _PLOTLY.name:
            return str(_PLOTLY), _PLOTLY.stat()
        return super().lookup_path(path)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response
