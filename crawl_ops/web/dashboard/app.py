"""The dashboard's routes."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from crawl_ops.batches.stop import request_stop
from crawl_ops.errors import InputError, JobStreamError
from crawl_ops.operations import submissions
from crawl_ops.operations.seeding import inject_seeds
from crawl_ops.reports.dashboard import read_figures, read_live
from crawl_ops.reports.explain import explain
from crawl_ops.seeds.seed import BadSeed, make_seed
from crawl_ops.storage.crawl import Crawl
from crawl_ops.web.dashboard.access import HEADERS, Grant, Login, granted, submitted
from crawl_ops.web.dashboard.pages import page
from crawl_ops.web.search import search_app

Granted = Annotated[Grant, Depends(granted)]
Fields = Annotated[list[tuple[str, str]], Depends(submitted)]

_routes = APIRouter()


def dashboard_app(login: Login) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(_routes)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.mount("/crawls/{crawl}/search", _search)
    app.exception_handler(HTTPException)(_problem)
    app.exception_handler(JobStreamError)(_problem)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        """Around every route and mount, so that none can be left open."""
        request.state.dashboard_root = request.scope.get("root_path", "")
        try:
            request.state.grants = await login(request)
        except HTTPException as refusal:
            response = Response("Log in to Airflow to see its crawls.", refusal.status_code, media_type="text/plain")
        else:
            response = await answer(request)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


@_routes.get("/")
def first_crawl(request: Request) -> Response:
    """The first that has begun, since a DAG's own folder may never be used."""
    for grant in request.state.grants:
        try:
            if Crawl.at(grant.location).exists():
                return overview(request, grant)
        except JobStreamError as error:
            return page(request, "problem", 503, grant=grant, message=str(error))
    return page(request, "empty")


@_routes.get("/crawls/{crawl}/")
def overview(request: Request, grant: Granted) -> Response:
    with Crawl.at(grant.location) as crawl:
        if not crawl.exists():
            return page(request, "empty", grant=grant)
        return page(request, "overview", grant=grant, live=read_live(crawl), figures=read_figures(crawl))


@_routes.get("/crawls/{crawl}/live")
def live(request: Request, grant: Granted) -> Response:
    with Crawl.open(grant.location) as crawl:
        return page(request, "live", grant=grant, live=read_live(crawl))


@_routes.get("/crawls/{crawl}/lookup")
def lookup(request: Request, grant: Granted, url: str = "") -> Response:
    with Crawl.open(grant.location) as crawl:
        try:
            found = explain(crawl, url) if url.strip() else None
        except InputError as error:
            return page(request, "lookup", 400, grant=grant, url=url, found=None, problem=str(error))
    return page(request, "lookup", grant=grant, url=url, found=found, problem=None)


@_routes.get("/crawls/{crawl}/seeds")
def seed_form(request: Request, grant: Granted) -> Response:
    return _seeds_page(request, grant)


@_routes.post("/crawls/{crawl}/seeds")
def add_seeds(request: Request, grant: Granted, fields: Fields) -> Response:
    """Each line is read as a URL, never as the name of a file on this server."""
    typed = dict(fields).get("seeds", "")
    lines = {number: line for number, line in enumerate(typed.splitlines(), 1) if line.strip()[:1] not in ("", "#")}
    seeds = (seed for number, line in lines.items() for seed in make_seed("Seeds", number, line))
    flaws: list[BadSeed] = []
    with Crawl.open(grant.location) as crawl:
        try:
            added = inject_seeds(crawl, seeds, on_bad_seed=flaws.append)
        except JobStreamError as error:
            return _seeds_page(request, grant, _status(error), typed=typed, flaws=flaws, problem=str(error))
    to_correct = "\n".join(lines.get(flaw.line, flaw.text) for flaw in flaws if not flaw.kept)
    return _seeds_page(request, grant, typed=to_correct, flaws=flaws, added=added)


@_routes.get("/crawls/{crawl}/submissions")
def waiting_sites(request: Request, grant: Granted) -> Response:
    with Crawl.open(grant.location) as crawl:
        enabled = crawl.current().settings.submissions.enabled
        return page(request, "submissions", grant=grant, waiting=submissions.pending(crawl), enabled=enabled)


@_routes.post("/crawls/{crawl}/submissions")
def decide(request: Request, grant: Granted, fields: Fields) -> Response:
    with Crawl.open(grant.location) as crawl:
        match fields:
            case [("approve", url)]:
                submissions.approve(crawl, url)
            case [("reject", url)]:
                submissions.reject(crawl, url)
            case _:
                raise InputError("Give one URL, as `approve` or `reject`.")
    return RedirectResponse(f"{request.state.dashboard_root}/crawls/{grant.id}/submissions", 303)


@_routes.post("/crawls/{crawl}/stop")
def stop(request: Request, grant: Granted, fields: Fields) -> Response:
    with Crawl.open(grant.location) as crawl:
        request_stop(crawl, now=("when", "now") in fields)
    return RedirectResponse(f"{request.state.dashboard_root}/crawls/{grant.id}/", 303)


async def _search(scope: Scope, receive: Receive, send: Send) -> None:
    await _search_app_of(granted(Request(scope)).location)(scope, receive, send)


@lru_cache(maxsize=8)
def _search_app_of(location: str) -> FastAPI:
    """Kept, since it holds the open index."""
    return search_app(location)


def _seeds_page(request: Request, grant: Grant, status: int = 200, **result: Any) -> Response:
    blank: dict[str, Any] = {"typed": "", "flaws": [], "added": None, "problem": None}
    return page(request, "seeds", status, grant=grant, **blank | result)


def _problem(request: Request, error: Exception) -> Response:
    grant = next((grant for grant in request.state.grants if grant.id == request.path_params.get("crawl")), None)
    message = error.detail if isinstance(error, HTTPException) else str(error)
    return page(request, "problem", _status(error), grant=grant, message=message)


def _status(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return 400 if isinstance(error, InputError) else 503
