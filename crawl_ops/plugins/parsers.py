"""Parser plugins, as the table of parsers by media type takes them."""

from collections.abc import Sequence
from dataclasses import fields

import msgspec

from crawl_ops.parsing.record import Parsed, PluginError
from crawl_ops.parsing.source import ContentParser, Source
from crawl_ops.plugins.loading import FAILURES, declared, failure, load


def load_parsers(names: Sequence[str]) -> dict[str, ContentParser]:
    """Of two plugins for one media type the later holds."""
    plugins = [(name, load(name, ("__call__", "media_types"))) for name in names]
    return {kind: _named(name, plugin) for name, plugin in plugins for kind in declared(name, plugin, "media_types")}


def _named(name: str, plugin: ContentParser) -> ContentParser:
    def parse(source: Source) -> Parsed:
        try:
            parsed = plugin(source)
            # A value of the wrong type would otherwise surface when the chunk is written, and cost all of it.
            return msgspec.convert({each.name: getattr(parsed, each.name) for each in fields(Parsed)}, Parsed)
        except FAILURES as error:
            raise PluginError(name, failure(name, error)) from error

    return parse
