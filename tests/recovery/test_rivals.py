"""Second runners, dead parsers and full disks."""

import resource
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from crawl_ops.batches.chain import Chain
from crawl_ops.recovery.check import check
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.inject import inject
from crawl_ops.steps.plan import plan
from crawl_ops.storage.crawl import Crawl
from tests.support.cli import QUICK, jobstream, started
from tests.support.crawls import rows, run, seeded
from tests.support.damage import A, asked, contents, copied, two_sites, wait_until
from tests.support.web import html

pytestmark = pytest.mark.servers


def gated(web, path):
    """A page that is answered only once the event is set."""
    gate = threading.Event()
    web.route(A, path, lambda request: (gate.wait(180), request.respond(body=html(path, links=["/3"]))))
    return gate


def test_a_second_run_waits_and_adds_no_load(web, tmp_path):
    command = ["run", *two_sites(web), *QUICK, "-D", "fetch.delay=0.1", "-D", "fetch.timeout=200"]
    gate, log = gated(web, "/1"), tmp_path / "second.log"
    with started(*command, cwd=tmp_path) as first, log.open("w") as errors:
        wait_until(lambda: web.requests(A, "/1"))
        with started(*command, cwd=tmp_path, stderr=errors) as second:
            wait_until(lambda: f"being fetched by process {first.pid}" in log.read_text())
            gate.set()
            assert (first.wait(180), second.wait(180)) == (0, 0), first.stderr.read() + log.read_text()
    assert set(asked(web).values()) == {1}
    assert min(web.gaps(A)) > 0.09
    assert Crawl.open(tmp_path / "crawl").current().count("pages") == 8
    assert not check(Crawl.open(tmp_path / "crawl-backup")).damage


def test_a_fetch_that_is_delivered_twice_has_one_owner(web, tmp_path, caplog):
    crawl, gate = seeded(tmp_path / "crawl", *two_sites(web), settings={"fetch.timeout": 200}), gated(web, "/1")
    (split,) = plan(crawl, Chain.begin(), "run").splits
    inject(crawl, split), generate(crawl, split)
    with ThreadPoolExecutor() as pool:
        both = [pool.submit(fetch, Crawl.open(crawl.location), split) for _ in range(2)]
        wait_until(lambda: "Waiting" in caplog.text)
        gate.set()
    assert [each.result() for each in both] == [12, 12]
    assert set(asked(web).values()) == {1}


def test_a_killed_parser_costs_no_page(web, tmp_path):
    seeds, gate = two_sites(web), gated(web, "/1")
    with started("run", *seeds, *QUICK, "-D", "fetch.timeout=200", cwd=tmp_path) as process:
        wait_until(lambda: web.requests(A, "/1"))
        (parser,) = psutil.Process(process.pid).children()
        parser.kill()
        gate.set()
        assert process.wait(180) == 0, process.stderr.read()
    pages = rows(Crawl.open(tmp_path / "crawl"), "SELECT url FROM pages WHERE title IS NOT NULL")
    assert len(pages) == len(set(pages)) == 8


def on_a_full_disk(limit, *command):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with started(*command, preexec_fn=limited, env={"PYTHONDONTWRITEBYTECODE": 1}) as process:
        errors = process.communicate(timeout=180)[1]
    return subprocess.CompletedProcess(command, process.returncode, stderr=errors)


@pytest.mark.parametrize("limit", [0, 2_000, 8_000])
def test_a_full_disk_is_named_and_leaves_the_master(made, tmp_path, limit):
    crawl = copied(made.first, tmp_path)
    master = crawl.current()
    failed = on_a_full_disk(limit, "run", "--no-airflow", "--adddays", 50, "-m", crawl.location)
    assert failed.returncode == 1
    assert "File too large" in failed.stderr
    assert not any(word in failed.stderr for word in ("Traceback", "Unexpected", "jobstream check")), failed.stderr
    assert crawl.current() == master
    assert not check(crawl).damage
    run(crawl, adddays=50)
    assert contents(crawl) == contents(made.second)


def test_an_inject_that_fails_halfway_changes_nothing(tmp_path):
    crawl = seeded(tmp_path / "crawl", *(f"http://{A}/{number}" for number in range(100)))
    command = ["inject", *(f"http://{A}/more/{number}" for number in range(5)), "-m", crawl.location]
    assert on_a_full_disk(crawl.current().regions()[0].file.size - 1, *command).returncode == 1
    jobstream("inject", tmp_path / "no-such-folder/seeds.txt", "-m", crawl.location, code=2)
    assert (crawl.current().rows(), check(crawl).damage) == (100, ())
    jobstream(*command)
    assert crawl.current().rows() == 105
