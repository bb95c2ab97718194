"""Ways out of a crawl: exports, and the targets that its change feed keeps in step."""

from enum import StrEnum


class ExportFormat(StrEnum):
    WARC = "warc"
    JSONL = "jsonl"
    PARQUET = "parquet"
