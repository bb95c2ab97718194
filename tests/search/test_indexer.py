import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from crawl_ops.crawldb.linkdb import inlinks
from crawl_ops.recovery.rollback import rollback
from crawl_ops.search.documents import document_changes
from crawl_ops.search.folder import IndexFolder
from crawl_ops.search.indexer import update_index
from crawl_ops.storage.crawl import Crawl
from crawl_ops.upkeep.compact import compact
from crawl_ops.upkeep.remove import remove_host
from tests import servers
from tests.support.airflow import embedded_airflow, free_port, until
from tests.support.cli import started
from tests.support.crawls import crawled, rows, run, seeded
from tests.support.folders import SHARED
from tests.support.search import contents, found, rebuilt_contents, searcher

HOST = "a.localhost"
NOINDEX = '<meta name="robots" content="noindex">'
REALWEB = SHARED / "tools/realweb"


def paths(crawl):
    return {page.url.rpartition("/")[2] for page, *_ in contents(crawl)}


@pytest.mark.servers
def test_the_incremental_index_equals_a_rebuilt_one(web, tmp_path):
    def update(expected):
        report = update_index(crawl)
        assert not report.rebuilt
        assert paths(crawl) == set(expected.split())
        assert contents(crawl) == rebuilt_contents(crawl, tmp_path / "copy")
        return report

    names = ["changes", "goes", "moves", "hides", "copies", "stays", "shows", "map.xml"]
    urls = {name: web.page(HOST, f"/{name}") for name in names}
    web.page(HOST, "/shows", head=NOINDEX)
    web.page(HOST, "/goes", links=[("/stays", "aardvark")])
    sitemap = (
        f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"><url><loc>{urls["stays"]}</loc></url></urlset>'
    )
    web.route(HOST, "/map.xml", headers={"Content-Type": "application/xml"}, body=sitemap)
    other = web.page("b.localhost", "/other", links=[(urls["stays"], "wombat")])
    home = web.page(HOST, "/home", links=list(urls.values()))
    crawl = crawled(tmp_path / "crawl", home, other, settings={"search.shards": 3})
    assert update_index(crawl).rebuilt
    before, lagging = contents(crawl), IndexFolder.of(crawl).state().cursor
    assert paths(crawl) == {"home", "other", *names[:6]}
    assert urls["stays"] in found(crawl, "aardvark")

    run(crawl, adddays=40)
    assert update_index(crawl).written == 0

    web.page(HOST, "/changes", text="novel", links=[web.page(HOST, "/new")])
    web.remove(HOST, "/goes")
    web.route(HOST, "/moves", status=301, headers={"Location": "/home"})
    web.page(HOST, "/hides", head=NOINDEX)
    web.page(
        HOST,
        "/copies",
        title="b.localhost/other",
        text="This is /other on b.localhost.",
        links=[(urls["stays"], "wombat")],
    )
    web.page(HOST, "/shows")
    run(crawl, adddays=80)
    assert update("home other changes new stays shows").removed == 4
    assert (found(crawl, "aardvark"), found(crawl, "novel")) == ([], [urls["changes"]])
    # Another consumer, for which the link database has moved on already, still learns of the lost anchor.
    changed = [url for batch in document_changes(crawl, lagging).documents() for url in batch["url"].to_pylist()]
    assert urls["stays"] in changed and other not in changed

    compact(crawl)
    rollback(crawl)
    update("home other changes goes moves hides copies stays")
    assert contents(crawl) == before

    remove_host(crawl, "b.localhost")
    update("home changes goes moves hides copies stays")
    assert found(crawl, "wombat") == []

    crawl.change("expire", lambda draft: replace(draft, feed=(), feed_start=draft.version))
    assert update_index(crawl).rebuilt
    assert len(list(IndexFolder.of(crawl).path.glob("build-*"))) == 1


def test_two_indexers_at_once_build_one_index_even_of_nothing(tmp_path):
    location = seeded(tmp_path / "crawl", "http://a.localhost/").location
    reports = list(ThreadPoolExecutor().map(update_index, [Crawl.open(location), Crawl.open(location)]))
    assert sorted(report.rebuilt for report in reports) == [False, True]
    assert found(Crawl.open(location), "word") == []


@pytest.mark.servers
@pytest.mark.parametrize("flags", [(), ("--rebuild",)], ids=["update", "rebuild"])
def test_an_indexer_may_be_killed_at_any_moment(web, tmp_path, flags):
    def publish(word):
        links = [web.page(HOST, f"/{n}", text=f"{word} {n} " * 500, links=[(f"/{n // 2}", word)]) for n in range(200)]
        return web.page(HOST, links=links)

    def written():
        return {path for path in (tmp_path / "crawl/index").rglob("*") if path.suffix == ".store"}

    crawl = crawled(tmp_path / "crawl", publish("early"), settings={"search.shards": 3})
    update_index(crawl)
    publish("late")
    run(crawl, adddays=40)
    stale = shutil.copytree(tmp_path / "crawl/index", tmp_path / "stale")
    expected = rebuilt_contents(crawl, tmp_path / "copy")
    for delay in (0, 0.01, 0.03, 0.06, 0.1, 0.2, 0.4):
        shutil.rmtree(tmp_path / "crawl/index")
        shutil.copytree(stale, tmp_path / "crawl/index")
        files = written()
        with started("index", *flags, cwd=tmp_path) as process:
            while process.poll() is None and written() <= files:
                time.sleep(0.002)
            time.sleep(delay)
            process.kill()
        assert len(found(crawl, f"site:{HOST}")) == 201
        assert not update_index(crawl).rebuilt
        assert contents(crawl) == expected


@pytest.mark.servers
@pytest.mark.parametrize("storage", ["s3_location", "hdfs_location"])
def test_a_remote_crawl_has_its_index_on_local_disk(web, tmp_path, monkeypatch, request, storage):
    monkeypatch.setenv("JOBSTREAM_HOME", str(tmp_path))
    target = web.page(HOST, "/target")
    home = web.page(HOST, links=[(target, "early")])
    with crawled(request.getfixturevalue(storage), home) as crawl:
        assert update_index(crawl).path.parent == tmp_path / "indexes"
        web.page(HOST, links=[(target, "late")])
        run(crawl, adddays=40)
        crawl.close()  # forgets its downloads
        assert [link.anchor for link in inlinks(crawl, target)] == ["late"]
        assert not update_index(crawl).rebuilt
        assert (found(crawl, "early"), sorted(found(crawl, "late"))) == ([], [home, target])


@pytest.mark.servers
def test_the_index_dag_runs_on_a_commit(web, tmp_path):
    url = web.page(HOST, text="aardvark")
    with embedded_airflow(tmp_path) as airflow:
        indexer = airflow.of("jobstream_index")
        indexer.pause(False)
        airflow.trigger(masterdir=str(tmp_path / "crawl"), seeds=[url])
        assert airflow.finish() == ["success"]
        (first,) = until(indexer.runs, "the index DAG")
        assert (first["run_type"], indexer.finish()) == ("asset_triggered", ["success"])
        assert found(Crawl.open(tmp_path / "crawl"), "aardvark") == [url]
        assert indexer.finish(indexer.trigger(masterdir=str(tmp_path / "crawl"), rebuild=True)) == ["success"]


@pytest.mark.servers
@pytest.mark.skipif(not REALWEB.exists(), reason="needs ../shared/tools/realweb")
def test_a_real_page_is_found_by_its_title(tmp_path):
    command = [sys.executable, REALWEB, "--port", str(free_port())]
    environment = {**os.environ, "PATH": f"{Path(servers.nginx()).parent}:{os.environ['PATH']}"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as realweb:
        try:
            seeds = [realweb.stdout.readline().strip() for _ in range(4)]
            crawl = crawled(tmp_path / "crawl", *seeds, settings={"fetch.per_host": 4, "search.shards": 2})
        finally:
            realweb.terminate()
    update_index(crawl)
    titled = rows(
        crawl, "SELECT min(url), title FROM pages WHERE title <> '' GROUP BY 2 HAVING count(*) = 1 ORDER BY 1"
    )
    index, sample = searcher(crawl), random.Random(1).sample(titled, 200)
    hits = sum(url in [hit.url for hit in index.search(title, 3).hits] for url, title in sample)
    print(f"{hits} of 200 titles find their page in the top 3, among {index.state.documents:,} pages")
    assert hits >= 180
