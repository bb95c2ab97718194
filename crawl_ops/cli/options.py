"""Arguments and options that several commands share, and the way from -m to its crawl."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from crawl_ops.storage.crawl import Crawl

DEFAULT_MASTER = "crawl"
PLAIN_HELP: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 110},
}


class Format(StrEnum):
    """For rows."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class ReportFormat(StrEnum):
    """For one report."""

    TEXT = "text"
    JSON = "json"


Master = Annotated[
    str,
    Option("-m", "--masterdir", metavar="DIR", help="The crawl's folder: a path, or an HDFS or S3 address."),
]
FileMaster = Annotated[
    str | None,
    Option("-m", "--masterdir", metavar="DIR", help="The crawl's folder. [default: the crawl file's, else crawl]"),
]
Backup = Annotated[
    str | None,
    Option(
        "-b",
        "--backupdir",
        metavar="DIR",
        help="The folder for the version before a merge. Remembered. [default: the crawl's, with -backup]",
    ),
]
Seeds = Annotated[
    list[str] | None,
    Argument(metavar="SEED", help="A URL, a file or folder of URLs, or - for standard input.", show_default=False),
]
CrawlFilePath = Annotated[
    Path | None,
    Option("-c", "--config", metavar="FILE", help="A crawl file or Nutch conf folder, in place of stored settings."),
]
Overrides = Annotated[
    list[str] | None,
    Option("-D", "--define", metavar="KEY=VALUE", help="Change one setting, and remember it. May be repeated."),
]
NoAirflow = Annotated[bool, Option("--no-airflow", help="Call the same steps directly, with no scheduler and no UI.")]
RowsAs = Annotated[Format, Option("--format", case_sensitive=False, help="How to print the rows.")]
ReportAs = Annotated[ReportFormat, Option("--format", case_sensitive=False, help="How to print the report.")]


def open_master(master: str) -> "Crawl":
    """Open the crawl that -m names. The storage code is imported only now, so that `--help` stays quick."""
    from crawl_ops.storage.crawl import Crawl

    return Crawl.open(master)
