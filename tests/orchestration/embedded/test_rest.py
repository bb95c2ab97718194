from contextlib import closing

import pytest

from crawl_ops.errors import JobStreamError
from crawl_ops.orchestration.embedded.rest import Api

HOST = "127.0.0.1"


@pytest.mark.parametrize(("status", "attempts", "logins"), [(500, 6, 1), (401, 6, 6), (422, 1, 1)])
def test_a_transient_status_or_an_expired_token_is_retried(web, status, attempts, logins):
    web.route(HOST, "/auth/token", body='{"access_token": "sesame"}')
    web.route(HOST, "/api/v2/dags", status=status)
    with (
        closing(Api(web.url(HOST).rstrip("/"), "admin", "hunter2")) as api,
        pytest.raises(JobStreamError, match=f"HTTP {status}.*Run the command again"),
    ):
        api.call("GET", "dags")
    assert (len(web.requests(path="/api/v2/dags")), len(web.requests(path="/auth/token"))) == (attempts, logins)
