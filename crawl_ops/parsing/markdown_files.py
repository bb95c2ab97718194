"""Markdown files, such as a README or an llms.txt."""

from crawl_ops.parsing.documents import parse_text
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source


def parse_markdown(source: Source) -> Parsed:
    return parse_text(source)
