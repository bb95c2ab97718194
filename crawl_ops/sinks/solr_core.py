"""One Solr core or collection, over its JSON interface."""

import os
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests

from crawl_ops.errors import InputError, StorageError
from crawl_ops.storage.retries import CONNECT_TIMEOUT, RefusedError, TransientError, is_transient, retried, root_cause

USER, PASSWORD, TOKEN = "JOBSTREAM_SOLR_USER", "JOBSTREAM_SOLR_PASSWORD", "JOBSTREAM_SOLR_TOKEN"
_EXAMPLE = "http://localhost:8983/solr/nutch"
_READ_TIMEOUT = 300  # A commit may wait for a new searcher.
_IDS_AT_ONCE = 10_000


class BadRequestError(StorageError):
    """Solr is up, and will not take what this request held."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"Solr at {url} refused a request: {cause}. Check the core's schema.")
        self.cause = cause


class SolrCore:
    def __init__(self, url: str) -> None:
        self.url = _checked(url)
        self._session = requests.Session()
        if token := os.environ.get(TOKEN, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{TOKEN} holds a character that no token has. Set it again.")
            self._session.headers["Authorization"] = f"Bearer {token}"
        elif user := os.environ.get(USER):
            self._session.auth = requests.auth.HTTPBasicAuth(user.encode(), os.environ.get(PASSWORD, "").encode())

    def close(self) -> None:
        self._session.close()

    def update(self, commands: object) -> list[dict[str, str]]:
        """Returns what a tolerant update chain skipped, each with its `id` and `message`."""
        return list(self._call("update", body=commands)["responseHeader"].get("errors", ()))

    def count(self, query: str) -> int:
        return int(self._select(query, rows=0)["response"]["numFound"])

    def ids(self, query: str) -> Iterator[list[str]]:
        mark = "*"
        while True:
            page = self._select(query, rows=_IDS_AT_ONCE, fl="id", sort="id asc", cursorMark=mark)
            yield [document["id"] for document in page["response"]["docs"]]
            if page["nextCursorMark"] == mark:
                return
            mark = page["nextCursorMark"]

    def require(self, fields: Mapping[str, Mapping[str, object]]) -> None:
        """Add those fields that the schema lacks. Left to guess, Solr takes a first title of "404" for a number."""
        reply = self._call("schema/fields", {"fl": ",".join(fields), "includeDynamic": "true"}, optional=True)
        if not reply:  # An account that may only index cannot read the schema.
            return
        if missing := sorted(fields.keys() - {field["name"] for field in reply["fields"]}):
            try:
                self._call("schema", body={"add-field": [{"name": name, **fields[name]} for name in missing]})
            except StorageError as error:
                raise StorageError(f"Add these fields to the core's schema: {', '.join(missing)}. {error}") from error

    def _select(self, query: str, **params: object) -> dict[str, Any]:
        return self._call("select", {"q": query, "defType": "lucene", **params})

    def _call(
        self, path: str, params: Mapping[str, Any] | None = None, body: object = None, *, optional: bool = False
    ) -> dict[str, Any]:
        data = None if body is None else msgspec.json.encode(body)

        def attempt() -> dict[str, Any]:
            try:
                reply = self._session.request(
                    "GET" if data is None else "POST",
                    f"{self.url}/{path}",
                    params={**(params or {}), "wt": "json"},
                    data=data,
                    headers={"Content-Type": "application/json"} if data else None,
                    timeout=(CONNECT_TIMEOUT, _READ_TIMEOUT),
                    allow_redirects=False,
                )
            except requests.RequestException as error:
                raise TransientError(root_cause(error)) from error
            return {} if optional and reply.status_code in (401, 403, 404) else self._answer(reply)

        return retried(f"use Solr at {self.url}", attempt)

    def _answer(self, reply: requests.Response) -> dict[str, Any]:
        try:
            answer = dict(reply.json())
        except (ValueError, TypeError):
            answer = {}
        status, error = reply.status_code, answer.get("error")
        cause = str((isinstance(error, dict) and error.get("msg")) or f"HTTP {status}")[:500].strip().rstrip(".")
        if status == 200 and ("responseHeader" in answer or "response" in answer):
            return {"responseHeader": {}, **answer}
        if status == 413 or (status == 400 and error):
            raise BadRequestError(self.url, cause)
        if status in (401, 403):
            raise RefusedError(f"{cause}. Set {USER} and {PASSWORD}, or {TOKEN}, to an account that may index.")
        if is_transient(status):
            raise TransientError(cause)
        raise RefusedError(f"no core answers there ({cause}). Give a core's address, such as {_EXAMPLE}.")


def _checked(url: str) -> str:
    if "@" in url:  # The message must not repeat it.
        raise InputError(f"Leave the account out of Solr's address, and set {USER} and {PASSWORD}.")
    try:
        parts = urlsplit(url)
        is_good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_good = False
    if not is_good or "?" in url or "#" in url:
        raise InputError(f"{url!r} is not the address of a Solr core. Give one such as {_EXAMPLE}.")
    return url.rstrip("/")
