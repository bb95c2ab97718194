import subprocess
import sys

from crawl_ops.sinks.destination import open_local
from crawl_ops.storage.crawl import Crawl

KILLED = """
import os, sys
from crawl_ops.sinks.destination import open_local
from crawl_ops.storage.crawl import Crawl
with open_local(Crawl.at(sys.argv[1]), sys.argv[2]) as stream:
    stream.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""


def test_an_export_removes_what_a_killed_one_left_and_not_what_a_running_one_writes(tmp_path):
    crawl, out = Crawl.at(tmp_path / "crawl"), tmp_path / "out"
    out.mkdir()
    with open_local(crawl, str(out / "running")) as running:
        running.write(bytes(100_000))
        subprocess.run([sys.executable, "-c", KILLED, crawl.location, out / "killed"])
        assert len(list(out.iterdir())) == 2
        with open_local(crawl, str(out / "next")):
            pass
    assert sorted(path.name for path in out.iterdir()) == ["next", "running"]
