"""Feeding a sink that a plugin provides."""

from functools import partial

from crawl_ops.errors import JobStreamError
from crawl_ops.plugins.loading import FAILURES, declared, failure, load
from crawl_ops.sinks.changes import PAGE, change_schema, page_changes
from crawl_ops.sinks.sink import Delivery, feed_sink
from crawl_ops.storage.crawl import Crawl


def feed_plugin_sink(crawl: Crawl, name: str, *, rebuild: bool = False) -> Delivery:
    """A sink that has `reads` gets only those columns, with `key` and `url`."""
    sink = load(name, ("target", "clear", "write", "remove", "commit"))
    reads = declared(name, sink, "reads") if hasattr(sink, "reads") else PAGE
    columns = change_schema(list(dict.fromkeys(("key", "url", "removed", *reads)))).names
    try:
        return feed_sink(crawl, sink, partial(page_changes, columns=columns), rebuild=rebuild)
    except JobStreamError:
        raise
    except FAILURES as error:
        raise JobStreamError(
            f"Nothing is lost, but {failure(name, error, in_parser=False)}. Run it again to resume."
        ) from error
