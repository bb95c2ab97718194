import os
import resource
from contextlib import contextmanager, suppress

import pytest

from crawl_ops.errors import DamageError, StorageError
from crawl_ops.storage.database import database
from crawl_ops.storage.regions import table_sql
from crawl_ops.storage.segments import SegmentFolder
from tests.support.crawls import crawled


@contextmanager
def no_descriptors_left():
    limits, held = resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        with suppress(OSError):
            while True:
                held.append(os.open(os.devnull, os.O_RDONLY))
        yield
    finally:
        for descriptor in held:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("reader", ["DuckDB", "Arrow"])
def test_a_lack_of_descriptors_is_not_damage(web, tmp_path, reader):
    crawl = crawled(tmp_path / "c", web.page("a.localhost"))
    web.close()
    master = crawl.current()
    (segment,) = master.segments
    with pytest.raises(StorageError, match="Too many open files") as raised, database(crawl) as db:
        records = table_sql(crawl, master)
        with no_descriptors_left():
            if reader == "DuckDB":
                db.execute(f"FROM {records}")
            else:
                SegmentFolder(crawl, segment.name).described(segment.chunks[0].path)
    assert not isinstance(raised.value, DamageError)
