"""The DAG on the services of docker-compose.yaml: CeleryExecutor, PostgreSQL, Redis, two workers and HDFS."""

import time
from contextlib import ExitStack

import pytest

from crawl_ops.batches.progress import progress
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.segments import SegmentFolder
from tests.support.airflow import Gate, until
from tests.support.compose import cluster
from tests.support.crawls import crawled, rows

pytestmark = pytest.mark.servers

HOSTS = ("a.localhost", "b.localhost")
DELAY = 0.4
TOKEN_SECONDS = 60


def result(crawl):
    return (
        rows(crawl, "SELECT url, status FROM crawldb ORDER BY url"),
        rows(crawl, "SELECT url, title, text, content FROM pages ORDER BY url"),
        rows(crawl, "SELECT source, target FROM links ORDER BY ALL"),
    )


def gated_site(web, host):
    """A row of pages with a gate half way. The pages before the gate, and the gate."""
    web.page(host, "/6", links=["/missing"])
    gate = Gate(web, host, "/5", links=["/6"])
    return [web.page(host, f"/{number}", links=[f"/{number + 1}"]) for number in range(5)], gate


def saved_pages(crawl):
    folders = [SegmentFolder(crawl, split.name) for split in progress(crawl)]
    return [sum(chunk.rows for chunk in folder.saved_chunks()) for folder in folders]


def test_a_worker_dies_in_mid_fetch_and_the_crawl_equals_a_local_one(web, hdfs_server, tmp_path):
    sites = [gated_site(web, host) for host in HOSTS]
    seeds, gates = [pages[0] for pages, _ in sites], [gate for _, gate in sites]
    location = hdfs_server.location()
    path = location.removeprefix(hdfs_server.connection)
    short_token = {"AIRFLOW__EXECUTION_API__JWT_EXPIRATION_TIME": str(TOKEN_SECONDS)}

    with ExitStack() as stack, cluster(tmp_path, stack, hdfs_server, **short_token) as running:
        airflow = running.airflow
        # The master's Connection is in Airflow's database, and the backup's in Compose's environment.
        stored = {"conn_type": "webhdfs", "host": "127.0.0.1", "port": hdfs_server.port, "login": hdfs_server.user}
        airflow.api.call("POST", "connections", {"connection_id": "stored", **stored})
        run_id = airflow.trigger(
            masterdir=f"conn://stored{path}",
            backupdir=f"conn://hdfs{path}-copy",
            seeds=seeds,
            overrides=["plan.parallel=2", f"fetch.delay={DELAY}", "fetch.checkpoint=1", "fetch.timeout=900"],
        )
        for gate in gates:  # both at once, so each worker has one
            gate.await_visit()
        began = time.monotonic()
        crawl = stack.enter_context(Crawl.open(location))
        until(lambda: saved_pages(crawl) == [5, 5], "both checkpoints")

        running.workers[0].kill()
        assert running.page("/jobstream/").text.count("tag fetching") >= 1  # the API server reads HDFS too
        until(lambda: _retried(airflow, run_id), "the retry")
        time.sleep(max(0, began + TOKEN_SECONDS + 5 - time.monotonic()))  # the other fetch outlives its first token
        for gate in gates:
            gate.opened.set()

        assert set(airflow.finish()) == {"success"}
        assert sorted(task["try_number"] for task in airflow.tasks(run_id, "split.fetch")) == [1, 2]

    assert sorted(gate.visits for gate in gates) == [1, 2]
    for host in HOSTS:
        assert min(web.gaps(host)) >= DELAY
        assert [path for path in web.paths(host) if path != "/5"] == ["/0", "/1", "/2", "/3", "/4", "/6", "/missing"]
    with Crawl.open(location) as remote, Crawl.open(f"{location}-copy") as backup:
        assert backup.current().crawl_id == remote.current().crawl_id
        assert result(remote) == result(crawled(tmp_path / "local", *seeds))


def _retried(airflow, run_id):
    return any(task["try_number"] == 2 for task in airflow.tasks(run_id, "split.fetch"))
