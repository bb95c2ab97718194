"""The routes. They all lie at one level and link to each other relatively, so the app works under any prefix."""

import logging
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from crawl_ops.crawldb.linkdb import inlinks
from crawl_ops.errors import InputError, JobStreamError
from crawl_ops.operations.submissions import MAX_URL_LENGTH, QueueFullError, submit
from crawl_ops.search.searcher import MAX_RESULTS
from crawl_ops.storage.crawl import Crawl
from crawl_ops.web.search.live import LiveIndex, NoIndexError

log = logging.getLogger(__name__)

PAGE_SIZE = 10
_MOST_A_PAGE, _INLINKS_SHOWN, _FORM_BYTES = 100, 100, 4 * MAX_URL_LENGTH
_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def search_app(location: str) -> FastAPI:
    """The search page of one crawl. It has no login of its own, and opens the crawl only when it is first asked."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    index = LiveIndex(location)
    templates = Environment(loader=FileSystemLoader(_HERE / "templates"), autoescape=True, undefined=StrictUndefined)
    templates.globals["link"] = lambda path, **query: f"{path}?{urlencode(query)}"

    def html(name: str, status: int = 200, q: str = "", **values: Any) -> Response:
        page = templates.get_template(name).render(q=q, takes_submissions=index.takes_submissions, **values)
        return HTMLResponse(page, status, _HEADERS)

    @app.get("/")
    def results(q: str = "", page: int = 1) -> Response:
        searcher = index.searcher()
        if not q.strip():
            return html("home.html", documents=searcher.state.documents)
        found = searcher.search(q, PAGE_SIZE, page)
        pages = -(-min(found.total, MAX_RESULTS) // PAGE_SIZE)
        return html("results.html", q=q, results=found, page=page, pages=pages)

    @app.get("/search.json")
    def results_as_json(q: str = "", page: int = 1, limit: int = PAGE_SIZE) -> Response:
        if not 1 <= limit <= _MOST_A_PAGE:
            raise InputError(f"Give a limit from 1 to {_MOST_A_PAGE}.")
        found = index.searcher().search(q, limit, page)
        hits = [hit.to_json() for hit in found.hits]
        return JSONResponse({"total": found.total, "partial": found.partial, "results": hits}, headers=_HEADERS)

    @app.get("/page")
    def stored_page(url: str = "", q: str = "") -> Response:
        if (page := index.searcher().page(url)) is None:
            raise HTTPException(404, "That page is not in the index.")
        with Crawl.open(location) as crawl:
            links = inlinks(crawl, page.url, _INLINKS_SHOWN + 1)
        return html("page.html", q=q, page=page, inlinks=links[:_INLINKS_SHOWN], more=len(links) > _INLINKS_SHOWN)

    @app.get("/submit")
    def submission_form() -> Response:
        with Crawl.open(location) as crawl:
            _check_submissions_are_on(crawl)
        return html("submit.html", url="", problem=None, thanks=None)

    def take(url: str) -> Response:
        with Crawl.open(location) as crawl:
            _check_submissions_are_on(crawl)
            try:
                is_new = submit(crawl, url)
            except InputError as error:
                status = 429 if isinstance(error, QueueFullError) else 400
                return html("submit.html", status, url=url, problem=str(error), thanks=None)
        thanks = (
            "Thank you. The site now waits for approval." if is_new else "That site is waiting for approval already."
        )
        return html("submit.html", url="", problem=None, thanks=thanks)

    @app.post("/submit")
    async def submission(request: Request) -> Response:
        return await run_in_threadpool(take, await _posted_url(request))

    @app.get("/style.css")
    def style() -> Response:
        return Response((_HERE / "style.css").read_bytes(), media_type="text/css", headers=_HEADERS)

    def refusal(request: Request, error: Exception) -> Response:
        status, message = _explained(error, location)
        if request.url.path.endswith(".json"):
            return JSONResponse({"error": message}, status, _HEADERS)
        return html("problem.html", status, request.query_params.get("q", ""), message=message, retry=status == 503)

    for kind in (JobStreamError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refusal)
    return app


def _explained(error: Exception, location: str) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 400, f"Give a whole number as {error.errors()[0]['loc'][-1]}."
    if isinstance(error, NoIndexError):
        return 503, str(error)
    if isinstance(error, InputError) and location not in str(error):
        return 400, str(error)
    log.warning("%s", error)  # It names the crawl's storage, which is not for visitors.
    return 503, "The crawl cannot be read just now. The server's log says why."


def _check_submissions_are_on(crawl: Crawl) -> None:
    if not crawl.current().settings.submissions.enabled:
        raise HTTPException(404, "This search takes no proposals of sites.")


async def _posted_url(request: Request) -> str:
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback.
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site != "same-origin" and (site or (origin and origin.partition("://")[2] != request.headers.get("host"))):
        raise HTTPException(403, "Use the form on this site to propose a site.")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _FORM_BYTES:
            raise HTTPException(413, f"That address is longer than {MAX_URL_LENGTH:,} characters.")
    return parse_qs(body.decode(errors="replace")).get("url", [""])[0]
