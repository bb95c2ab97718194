"""One contract for local disk, a real HDFS and a real S3 server."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawl_ops.errors import MissingFileError, StorageError
from crawl_ops.storage.filesystems.locations import beside, open_filesystem

REMOTE = [pytest.param(kind, marks=pytest.mark.servers) for kind in ("hdfs", "s3")]


@pytest.fixture
def local_location(tmp_path):
    return str(tmp_path / "crawl")


@pytest.fixture(params=["local", *REMOTE])
def fs(request):
    return open_filesystem(request.getfixturevalue(f"{request.param}_location"))


def paths(fs, folder=""):
    return sorted(info.path for info in fs.list(folder))


@pytest.mark.parametrize("data", [b"", b"some bytes"])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_file_comes_back_as_written(fs, tmp_path, data, from_file):
    (tmp_path / "in").write_bytes(data)
    fs.put("a/b/c", tmp_path / "in" if from_file else data)
    fs.download("a/b/c", tmp_path / "out")
    assert fs.read("a/b/c") == (tmp_path / "out").read_bytes() == data
    assert open_filesystem(fs.location).read("a/b/c") == data
    for info in (fs.stat("a/b/c"), *fs.list()):
        assert (info.path, info.size) == ("a/b/c", len(data))
        assert info.modified == pytest.approx(time.time(), abs=600)


@pytest.mark.parametrize("data", [b"", b"0123456789"])
def test_a_range_is_cut_like_a_slice(fs, data):
    fs.put("f", data)
    for start, length in [(0, 1), (3, 4), (3, None), (9, 1), (8, 100), (4, 0), (10, 1), (10, None), (50, 5)]:
        assert fs.read("f", start, length) == data[start:][:length], (start, length)


def test_an_absent_file_is_missing_and_an_absent_folder_is_empty(fs, tmp_path):
    for _ in ("before the root exists", "after"):
        assert fs.stat("no/file") is None
        assert paths(fs, "no") == []
        fs.delete("no/file")
        for attempt in (fs.read, lambda path: fs.read(path, 5, 0), lambda path: fs.download(path, tmp_path / "out")):
            with pytest.raises(MissingFileError, match="no/file"):
                attempt("no/file")
        assert not (tmp_path / "out").exists()
        fs.put("other", b"")


def test_a_listing_is_the_files_below_a_folder(fs):
    names = ["a/1", "a/b/2", "a/b/c/3", "ab/4", "top"]
    for name in names:
        fs.put(name, b"x")
    open_filesystem(beside(fs.location, "-backup")).put("a/5", b"x")
    assert paths(fs) == names
    assert paths(fs, "a") == paths(fs, "a/") == names[:3]
    assert paths(fs, "top") == []
    assert fs.stat("a") is None


def test_put_replaces_and_put_if_absent_does_not(fs):
    assert fs.put_if_absent("v/1", b"first")
    assert not fs.put_if_absent("v/1", b"first")
    assert not fs.put_if_absent("v/1", b"second")
    assert fs.read("v/1") == b"first"
    fs.put("v/1", b"third")
    assert fs.read("v/1") == b"third"
    assert paths(fs) == ["v/1"]


def test_delete_frees_the_name_and_spares_the_neighbours(fs):
    for name in ("s/x/y/1", "s/x/y/2"):
        fs.put(name, b"x")
    fs.delete("s/x/y/1")
    assert paths(fs) == ["s/x/y/2"]
    fs.delete("s/x/y/2")
    assert paths(fs) == []
    assert fs.put_if_absent("s/x/y/1", b"again")


@pytest.mark.parametrize("same_bytes", [False, True])
def test_exactly_one_racer_wins(fs, same_bytes, monkeypatch):
    # SeaweedFS has racers for one key take turns at a lock, seconds apart, and answers 500 to those that wait long.
    pairs, rounds = (2, 2) if fs.location.startswith("s3:") else (4, 8)
    monkeypatch.setenv("JOBSTREAM_STORAGE_PATIENCE", "180")
    racers = [open_filesystem(fs.location) for _ in range(pairs)] * 2
    start = threading.Barrier(len(racers))

    def race(path, number):
        start.wait()
        return racers[number].put_if_absent(path, b"0" if same_bytes else b"%d" % number)

    names = [f"versions/{version}" for version in range(rounds)]
    with ThreadPoolExecutor(len(racers)) as pool:
        for path in names:
            won = list(pool.map(race, [path] * len(racers), range(len(racers))))
            assert won.count(True) == 1
            assert fs.read(path) == (b"0" if same_bytes else b"%d" % won.index(True))
    assert paths(fs) == names


def test_a_reader_sees_a_whole_file_while_it_is_replaced(fs):
    versions = [bytes([number]) * (200_000 + 1000 * (number % 2) * number) for number in range(25)]
    fs.put("f", versions[0])
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [fs.put("f", data) for data in versions])
        while not writing.done():
            seen = fs.read("f")
            assert (seen[0], len(seen), len(set(seen))) == (seen[0], len(versions[seen[0]]), 1)
        writing.result()
    assert fs.read("f") == versions[-1]


def test_a_write_survives_a_neighbour_that_keeps_emptying_the_folder(fs):
    def churn(name):
        for _ in range(15):
            assert fs.put_if_absent(f"leases/one/{name}", b"x")
            fs.delete(f"leases/one/{name}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, "abc"))
    assert paths(fs) == []


def test_a_large_file_is_written_whole_and_only_once(fs, tmp_path):
    data = os.urandom(1 << 20) * 33 + b"end"
    (tmp_path / "in").write_bytes(data)
    assert fs.put_if_absent("big", tmp_path / "in")
    assert not fs.put_if_absent("big", data[1:])
    fs.download("big", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data
    assert fs.read("big", (16 << 20) - 5, 10) == data[(16 << 20) - 5 :][:10]


@pytest.mark.parametrize("name", ["my crawl", "a+b&c=d", "größe-爬", "a#b;c", "a%20b"])
def test_odd_names_are_kept_as_written(fs, name):
    inner = open_filesystem(f"{fs.location}/{name}")
    assert inner.put_if_absent(name, b"x")
    assert inner.read(name) == b"x"
    assert paths(fs) == [f"{name}/{name}"]


def test_a_local_failure_is_not_a_missing_file_of_the_crawl(fs, tmp_path):
    fs.put("f", b"x")
    for attempt in (lambda: fs.put("g", tmp_path / "absent"), lambda: fs.download("f", tmp_path / "absent/out")):
        with pytest.raises(StorageError) as raised:
            attempt()
        assert not isinstance(raised.value, MissingFileError)
    assert paths(fs) == ["f"]
