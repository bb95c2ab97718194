"""Parquet read by ranges: from local disk made to look remote, and from a real HDFS and S3."""

import io
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crawl_ops.errors import DamageError, MissingFileError
from crawl_ops.storage.database import duckdb_paths
from crawl_ops.storage.failures import storage_error
from crawl_ops.storage.filesystems.locations import open_filesystem
from crawl_ops.storage.filesystems.ranged import RangedFile

ROWS = 600


class Metered:
    def __init__(self, fs):
        self.fs, self.location, self.reads = fs, fs.location, []

    def local_path(self, path):
        return None

    def read(self, *arguments):
        data = self.fs.read(*arguments)
        self.reads.append(len(data))
        return data


@pytest.fixture(scope="module")
def pages():
    noise, file = random.Random(1), io.BytesIO()
    table = pa.table({"number": range(ROWS), "content": [noise.randbytes(10_000) for _ in range(ROWS)]})
    pq.write_table(table, file, row_group_size=ROWS // 3)
    return file.getvalue()


@pytest.fixture(params=["local", *(pytest.param(kind, marks=pytest.mark.servers) for kind in ("hdfs", "s3"))])
def fs(request, tmp_path, pages):
    local = request.param == "local"
    fs = open_filesystem(str(tmp_path) if local else request.getfixturevalue(f"{request.param}_location"))
    fs.put("pages.parquet", pages)
    return Metered(fs)


def confined(fs, *files):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    paths = [path for file in files for path in duckdb_paths(connection, fs, [file])]
    connection.execute("SET allowed_paths = ?", [paths])
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection, paths


def test_it_reads_like_any_file(fs, pages):
    ours, plain, choose = RangedFile(fs, "pages.parquet", len(pages)), io.BytesIO(pages), random.Random(2)
    for _ in range(30):
        jump = choose.choice([(choose.randrange(len(pages)), 0), (10, 1), (-choose.randrange(70_000), 2), (5, 2)])
        assert ours.seek(*jump) == plain.seek(*jump)
        for size in choose.choices([0, 1, 5000, 65536, 200_000], k=3):
            assert ours.read(size) == plain.read(size)
            assert ours.tell() == plain.tell()


def test_small_reads_in_order_take_few_requests(fs, pages):
    file = io.BufferedReader(RangedFile(fs, "pages.parquet", len(pages)))
    assert b"".join(iter(lambda: file.read(4096), b"")) == pages
    assert len(fs.reads) <= 8


def test_pyarrow_leaves_other_columns_on_the_server(fs, pages):
    table = pq.ParquetFile(RangedFile(fs, "pages.parquet", len(pages))).read(["number"])
    assert table["number"].to_pylist() == list(range(ROWS))
    assert sum(fs.reads) < len(pages) / 10


def test_a_confined_query_leaves_other_columns_on_the_server(fs, pages):
    connection, paths = confined(fs, ("pages.parquet", len(pages)))
    assert connection.execute("SELECT sum(number) FROM read_parquet(?)", [paths]).fetchone() == (sum(range(ROWS)),)
    assert sum(fs.reads) < len(pages) / 8
    everything = "SELECT content FROM read_parquet(?) ORDER BY number"
    expected = pq.read_table(io.BytesIO(pages))["content"].to_pylist()
    assert [content for (content,) in connection.execute(everything, [paths]).fetchall()] == expected


def test_only_the_given_files_are_served_and_only_for_reading(fs, pages):
    fs.fs.put("other.parquet", pages)
    connection = duckdb.connect()
    [path] = duckdb_paths(connection, fs, [("pages.parquet", len(pages))])
    with pytest.raises(duckdb.Error, match="No files found"):
        connection.execute("FROM read_parquet(?)", [path.replace("pages", "other")])
    with pytest.raises(duckdb.Error):
        connection.execute(f"COPY (SELECT 1) TO '{path}' (USE_TMP_FILE false)")
    assert fs.fs.read("pages.parquet") == pages


@pytest.mark.parametrize(("name", "kind"), [("absent.parquet", MissingFileError), ("pages.parquet", DamageError)])
def test_a_storage_error_fails_the_query_and_can_be_recovered(fs, pages, name, kind):
    connection, paths = confined(fs, (name, len(pages) + 1))
    with pytest.raises(duckdb.Error) as raised:
        connection.execute("FROM read_parquet(?)", [paths]).fetchall()
    error = storage_error(raised.value)
    assert type(error) is kind
    assert str(error).startswith(f"{fs.location}/{name} ")
    assert storage_error(duckdb.Error("Parser Error: syntax error")) is None
