"""A record as Nutch's CrawlDatum, in the three layouts of `readdb -dump`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from crawl_ops.escaping import for_spreadsheet, for_terminal
from crawl_ops.importing.java_formats import date_text, float_text
from crawl_ops.importing.nutch_dumps import AS_GONE, DB_CODES
from crawl_ops.settings.durations import DAY

_FETCH = ("success", "retry", "redir_temp", "redir_perm", "gone", "notmodified")
CODES = {**DB_CODES, "signature": 65, **{f"fetch_{name}": code for code, name in enumerate(_FETCH, 33)}}

STATUS_NAME = f"CASE WHEN reason IN {AS_GONE} THEN reason ELSE 'db_' || status END"
COLUMNS = f"""url, {STATUS_NAME} AS status, next_fetch AS fetch_time, modified, retries,
    round(fetch_interval)::BIGINT AS interval, score, signature, metadata"""
"""SQL for a Datum's fields, from the crawldb's columns."""

CSV_HEADER = (
    "Url,Status code,Status name,Fetch Time,Modified Time,Retries since fetch,Retry interval seconds,"
    "Retry interval days,Score,Signature,Metadata"
)


@dataclass(frozen=True, slots=True)
class Datum:
    url: str
    status: str
    fetch_time: datetime | None
    modified: datetime | None = None
    retries: int = 0
    interval: int = 0
    score: float = 0.0
    signature: bytes | None = None
    metadata: Mapping[str, str] | None = None

    def block(self) -> str:
        """Return the text from `Version` to the end of the metadata."""
        metadata = "".join(f"\t{for_terminal(f'{key}={value}')}\n" for key, value in self._pairs)
        return (
            f"Version: 7\nStatus: {CODES[self.status]} ({self.status})\nFetch time: {date_text(self.fetch_time)}\n"
            f"Modified time: {date_text(self.modified)}\nRetries since fetch: {self.retries}\n"
            f"Retry interval: {self.interval} seconds ({self.interval // DAY} days)\nScore: {float_text(self.score)}\n"
            f"Signature: {self._signature}\nMetadata: \n {metadata}"
        )

    def as_normal(self) -> str:
        return f"{self.url}\t{self.block()}"

    def as_json(self) -> str:
        # Nutch keeps these two as numbers.
        metadata = {k: int(v) if k in ("_rs_", "_ngt_") and v.isascii() and v.isdigit() else v for k, v in self._pairs}
        line = json.dumps(
            {
                "url": self.url,
                "statusCode": CODES[self.status],
                "statusName": self.status,
                "fetchTime": date_text(self.fetch_time),
                "modifiedTime": date_text(self.modified),
                "retriesSinceFetch": self.retries,
                "retryIntervalSeconds": self.interval,
                "retryIntervalDays": self.interval // DAY,
                "score": None,
                "signature": self._signature,
                "metadata": metadata,
            }
        )
        return line.replace('"score": null', f'"score": {float_text(self.score)}', 1)  # Java's spelling of the number.

    def as_csv(self) -> str:
        metadata = "".join(f"{key}:{value}|||" for key, value in self._pairs)
        times = date_text(self.fetch_time), date_text(self.modified)
        numbers = map(float_text, (self.interval, self.interval // DAY, self.score))
        head = _quoted(self.url), CODES[self.status], _quoted(self.status)
        return ",".join(map(str, (*head, *times, self.retries, *numbers, _quoted(self._signature), _quoted(metadata))))

    @property
    def _signature(self) -> str:
        return self.signature.hex() if self.signature else "null"

    @property
    def _pairs(self) -> list[tuple[str, str]]:
        return [(key, value or "") for key, value in (self.metadata or {}).items()]


def _quoted(text: str) -> str:
    return '"' + for_spreadsheet(for_terminal(text)).replace('"', '""') + '"'
