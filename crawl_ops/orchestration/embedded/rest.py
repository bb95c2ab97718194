"""A small client of Airflow's REST API."""

from typing import Any
from urllib.parse import quote

import requests

from crawl_ops.storage.retries import RefusedError, TransientError, is_transient, retried

_PAUSES = (0, 0.2, 0.4, 0.6, 0.8)  # overlapping writes on SQLite give a transient 500
_ADVICE = "Run the command again."
_PAGE = 100


class Api:
    def __init__(self, url: str, username: str, password: str) -> None:
        self._url = url
        self._login = {"username": username, "password": password}
        self._session = requests.Session()
        self._session.trust_env = False  # the password must not go to a proxy

    def close(self) -> None:
        self._session.close()

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Send a request and return its JSON. Return None if the resource is absent, or is to be made and exists."""

        def attempt() -> Any:
            try:
                if "Authorization" not in self._session.headers:
                    self._log_in()
                response = self._session.request(
                    method, f"{self._url}/api/v2/{path}", json=body, params=query, timeout=60
                )
            except requests.RequestException as error:
                raise TransientError(type(error).__name__) from None
            if response.ok:
                return response.json() if response.content else None
            if response.status_code in (404, 409):
                return None
            cause = f"HTTP {response.status_code}: {response.text[:500]}"
            if response.status_code in (401, 403):
                del self._session.headers["Authorization"]  # a crawl can outlast its token
            elif not is_transient(response.status_code):
                raise RefusedError(f"{cause}. {_ADVICE}")
            raise TransientError(cause)

        return retried(f"{method} {path} on Airflow at {self._url}", attempt, _PAUSES, _ADVICE)

    def task_instances(self, dag_id: str, run_id: str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        while page := self.call("GET", f"{run_path(dag_id, run_id)}/taskInstances", limit=_PAGE, offset=len(found)):
            found += page["task_instances"]
            if len(page["task_instances"]) < _PAGE:
                break
        return found

    def _log_in(self) -> None:
        response = self._session.post(f"{self._url}/auth/token", json=self._login, timeout=60)
        response.raise_for_status()
        self._session.headers["Authorization"] = f"Bearer {response.json()['access_token']}"


def run_path(dag_id: str, run_id: str) -> str:
    return f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"
