"""The routes. They all lie at one level and link to each other relatively, so the app works under any prefix."""

import logging
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.exceptions import HTTPException

from crawl_ops.crawldb.linkdb import inlinks
from crawl_ops.errors import InputError, JobStreamError
from crawl_ops.operations.submissions import MAX_URL_LENGTH, QueueFullError, submit
from crawl_ops.search.searcher import MAX_RESULTS, Results, Searcher
from crawl_ops.storage.crawl import Crawl
from crawl_ops.web.forms import is_from_this_site, read_form
from crawl_ops.web.search.live import LiveIndex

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
    """Build one crawl's search page. It has no login of its own, and opens the crawl only when first asked."""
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
        found = _search(searcher, q, PAGE_SIZE, page)
        pages = -(-min(found.total, MAX_RESULTS) // PAGE_SIZE)
        return html("results.html", q=q, results=found, page=page, pages=pages)

    @app.get("/search.json")
    def results_as_json(q: str = "", page: int = 1, limit: int = PAGE_SIZE) -> Response:
        if not 1 <= limit <= _MOST_A_PAGE:
            raise HTTPException(400, f"Give a limit from 1 to {_MOST_A_PAGE}.")
        found = _search(index.searcher(), q, limit, page)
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

    @app.post("/submit")
    def submission(url: Annotated[str, Depends(_posted_url)]) -> Response:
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

    @app.get("/style.css")
    def style() -> Response:
        return Response((_HERE / "style.css").read_bytes(), media_type="text/css", headers=_HEADERS)

    def refusal(request: Request, error: Exception) -> Response:
        status, message = _status_and_message(error)
        if request.url.path.endswith(".json"):
            return JSONResponse({"error": message}, status, _HEADERS)
        return html("problem.html", status, request.query_params.get("q", ""), message=message, retry=status == 503)

    for kind in (JobStreamError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refusal)
    return app


def _search(searcher: Searcher, query: str, limit: int, page: int) -> Results:
    """Run a visitor's query. Only here is an InputError the visitor's to correct, and so fit to be shown."""
    try:
        return searcher.search(query, limit, page)
    except InputError as error:
        raise HTTPException(400, str(error)) from None


def _status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 400, f"Give a whole number as {error.errors()[0]['loc'][-1]}."
    log.warning("%s", error)  # It names the crawl's storage, which is not for visitors.
    return 503, "The crawl cannot be read just now. The server's log says why."


def _check_submissions_are_on(crawl: Crawl) -> None:
    if not crawl.current().settings.submissions.enabled:
        raise HTTPException(404, "This search takes no proposals of sites.")


async def _posted_url(request: Request) -> str:
    is_browser = request.headers.get("sec-fetch-site") or request.headers.get("origin")
    if is_browser and not is_from_this_site(request):
        raise HTTPException(403, "Use the form on this site to propose a site.")
    fields = await read_form(request, _FORM_BYTES, f"That address is longer than {MAX_URL_LENGTH:,} characters.")
    return next((value for name, value in fields if name == "url"), "")
