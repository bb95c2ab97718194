"""Manifests and commits."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from crawl_ops.errors import DamageError, InputError, MissingFileError
from crawl_ops.storage.crawl import CURRENT, Crawl
from crawl_ops.storage.filesystems.local import LocalFileSystem
from crawl_ops.storage.manifest import FEED_VERSIONS, FeedEntry, File, Manifest, Segment, manifest_path

FILE = File("changes/a.parquet", 1, "", 1)


@pytest.fixture
def crawl(tmp_path):
    crawl = Crawl(LocalFileSystem(tmp_path / "crawl"))
    assert crawl.create({})
    return crawl


def count(draft):
    return replace(draft, plan_epoch=draft.plan_epoch + 1)


def test_racing_writers_lose_no_change(crawl):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Crawl.open(crawl.location).change("test", count), range(20)))
    assert (crawl.current().plan_epoch, crawl.current().version, crawl.published()) == (20, 21, 21)


def test_a_version_whose_file_is_missing_is_not_committed(crawl):
    with pytest.raises(MissingFileError, match="vanished"):
        crawl.change("test", lambda draft: replace(draft, segments=(Segment("s", (FILE,)),)))
    assert crawl.current().version == 1


@pytest.mark.parametrize("hint", [b"", b"[]", b'{"version": 1}', b'{"version": 99}'])
def test_the_master_is_found_whatever_was_published(crawl, hint):
    crawl.change("test", count)
    crawl.fs.put(CURRENT, hint)
    assert Crawl.open(crawl.location).current().version == 2


def test_a_reader_notices_that_its_crawl_was_begun_again(crawl):
    crawl.change("test", count)
    shutil.rmtree(crawl.location)
    (fresh := Crawl(crawl.fs)).create({})
    assert crawl.current().crawl_id == fresh.current().crawl_id


def test_keys_that_are_unknown_are_kept(crawl):
    crawl.fs.put(manifest_path(1), json.dumps({**json.loads(crawl.fs.read(manifest_path(1))), "later": [1]}).encode())
    crawl.change("test", count)
    assert json.loads(crawl.fs.read(manifest_path(2)))["later"] == [1]


def test_a_newer_format_is_refused_by_name_whatever_its_shape():
    with pytest.raises(InputError, match=r"here is in format 2.*Upgrade"):
        Manifest.decode(b'{"format": 2, "tables": "changed"}', "here")


@pytest.mark.parametrize("data", [b"", b"\xff\xfe\xfd", b"[]", b'{"format": 1}', Manifest("id", version=7).encode()])
def test_a_damaged_manifest_names_the_way_out(crawl, data):
    crawl.fs.put(manifest_path(1), data)
    with pytest.raises(DamageError, match=r"00000001.json is damaged.*check --repair"):
        Crawl.open(crawl.location)


def test_the_feed_is_bounded():
    draft = Manifest("id", version=FEED_VERSIONS + 4, feed=(FeedEntry(5, FILE), FeedEntry(6, FILE))).draft("test")
    assert (draft.feed_start, draft.feed) == (5, (FeedEntry(6, FILE),))
