from crawl_ops.sinks.search_engine import BadRequestError, update_engine
from tests.support.crawls import crawled, run

HOST = "a.localhost"


class MemoryEngine:
    """Refuses the text "skipped" alone, and any batch that has the text "fatal"."""

    name, url = "Memory", "memory://index"

    def __init__(self):
        self.pending, self.texts = {}, {}

    def is_empty(self):
        return not self.texts

    def ids(self):
        yield list(self.texts)

    def add(self, rows):
        if any(row["text"] == "fatal" for row in rows):
            raise BadRequestError("Refused.", "bad batch")
        self.pending |= {row["url"]: row["text"] for row in rows if row["text"] != "skipped"}
        return {row["url"]: "bad text" for row in rows if row["text"] == "skipped"}

    def delete(self, ids):
        self.pending = {url: text for url, text in self.pending.items() if url not in ids}

    def commit(self):
        self.texts = dict(self.pending)


def test_any_engine_loses_its_refused_and_stale_documents_and_keeps_the_rest(web, tmp_path):
    urls = {name: web.page(HOST, f"/{name}") for name in ("kept", "skipped", "fatal", "gone")}
    crawl, engine, warnings = crawled(tmp_path / "crawl", *urls.values()), MemoryEngine(), []
    assert update_engine(crawl, engine, rebuild=False, warn=warnings.append).written == 4

    for name in ("kept", "skipped", "fatal"):
        web.page(HOST, f"/{name}", text=name)
    web.remove(HOST, "/gone")
    run(crawl, adddays=40)
    update = update_engine(crawl, engine, rebuild=True, warn=warnings.append)

    assert str(update).startswith("Memory at memory://index: 1 written, 1 removed, 2 refused")
    assert engine.texts == {urls["kept"]: "kept"}
    assert sorted(warnings) == [
        f"Memory refused {urls['fatal']}: bad batch",
        f"Memory refused {urls['skipped']}: bad text",
    ]
