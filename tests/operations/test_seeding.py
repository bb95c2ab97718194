from crawl_ops.crawldb import seeds
from crawl_ops.operations.seeding import prepare
from crawl_ops.recovery.check import check
from crawl_ops.storage import regions
from tests.support.crawls import rows


def test_seeds_that_span_several_sorted_runs_are_injected_once_and_the_last_line_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(seeds, "_BATCH_ROWS", 7)
    monkeypatch.setattr(seeds, "_RUN_BATCHES", 3)
    monkeypatch.setattr(regions, "REGION_ROWS", 30)
    lines = [(f"https://h{line % 5}.example/{line * 37 % 50}", line) for line in range(120)]
    (tmp_path / "seeds.txt").write_text("".join(f"{url}\tscore={score}\n" for url, score in lines))

    prepared = prepare(str(tmp_path / "crawl"), [str(tmp_path / "seeds.txt")])

    assert len(prepared.seeds.runs) == 6
    assert sorted(rows(prepared.crawl, "SELECT url, score FROM crawldb")) == sorted(dict(lines).items())
    assert not check(prepared.crawl).damage
