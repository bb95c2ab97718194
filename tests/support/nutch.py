"""Running Nutch's commands in the working folder, on a crawl called `crawl`."""

import shlex
from pathlib import Path

import pytest

from tests.support.cli import jobstream

QUICK = "-Dfetcher.server.delay=0 -Dparse.processes=1"


def nutch(line, code=0):
    return jobstream("nutch", *shlex.split(line), code=code)


def inject(*lines, flags="", crawl="crawl"):
    Path("urls").mkdir(exist_ok=True)
    Path("urls/seed.txt").write_text("".join(f"{line}\n" for line in lines))
    return nutch(f"inject {QUICK} {crawl}/crawldb urls {flags}")


def segments(crawl="crawl"):
    return sorted(map(str, Path(crawl).glob("segments/2*")))


def generate(flags="", crawl="crawl"):
    """The new segments. The exit code must say whether there are any."""
    before = segments(crawl)
    ran = nutch(f"generate {crawl}/crawldb {crawl}/segments {flags}", code=None)
    new = [segment for segment in segments(crawl) if segment not in before]
    assert ran.returncode == (0 if new else 1), ran.stderr
    assert new == segments(crawl)[len(before) :]
    return new


def cycle(flags="", crawl="crawl"):
    (segment,) = generate(flags, crawl)
    nutch(f"fetch {segment}")
    nutch(f"updatedb {crawl}/crawldb {segment}")
    return segment


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUTCH_CONF_DIR", raising=False)
