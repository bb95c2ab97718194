"""The command line of JobStream.py, the script from 2006: `jobstream -e -s 1000000 -f 5`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from crawl_ops.cli.exits import exit_codes
from crawl_ops.cli.options import PLAIN_HELP, Backup, CrawlFilePath, FileMaster, NoAirflow, Overrides, open_master
from crawl_ops.cli.terminal import out, say
from crawl_ops.errors import InputError

app = Typer(**PLAIN_HELP)
_NOT_NEEDED = "Accepted, and not needed."


@app.command()
def script(
    execute: Annotated[bool, Option("-e", "--execute", help="Plan all that is due afresh, and fetch it.")] = False,
    resume: Annotated[bool, Option("-r", "--resume", help="Finish the splits that an execution left.")] = False,
    split_size: Annotated[int | None, Option("-s", "--splitsize", metavar="N", min=1, help="URLs in a split.")] = None,
    fetch_merge: Annotated[int | None, Option("-f", "--fetchmerge", metavar="N", min=1, help="Splits a merge.")] = None,
    master: FileMaster = None,
    backup: Backup = None,
    job_dir: Annotated[
        Path | None, Option("-j", "--jobdir", metavar="DIR", help="For scratch files and jobstream.stop.")
    ] = None,
    log_conf: Annotated[Path | None, Option("-l", "--logconf", metavar="FILE", help="A Python logging file.")] = None,
    nutch_dir: Annotated[str | None, Option("-n", "--nutchdir", metavar="DIR", help=_NOT_NEEDED)] = None,
    dump_dir: Annotated[str | None, Option("-d", "--dumpdir", metavar="DIR", help=_NOT_NEEDED)] = None,
    temp_dir: Annotated[str | None, Option("-t", "--tempdir", metavar="DIR", help=_NOT_NEEDED)] = None,
    crawl_file: CrawlFilePath = None,
    overrides: Overrides = None,
    no_airflow: NoAirflow = False,
) -> None:
    """JobStream.py's flags. One execution fetches every URL that is due, follows no links, and ends."""
    with exit_codes():
        if not (execute or resume):
            raise InputError("Give -e to execute or -r to resume, or begin with a command: see `jobstream --help`.")
        from crawl_ops.batches.stop import STOP_FILE
        from crawl_ops.cli.job import run_job
        from crawl_ops.cli.request import RunRequest

        for flag, value, why in (
            ("--nutchdir", nutch_dir, "Nutch is not run. To use its settings, give its conf folder with -c"),
            ("--dumpdir", dump_dir, "the crawldb is read without a dump"),
            ("--tempdir", temp_dir, "each split's temporary crawldb is in its segment"),
        ):
            if value is not None:
                say(f"{flag} is not needed: {why}.")
        if log_conf:
            _configure_logging(log_conf)
        if job_dir:
            job_dir.mkdir(parents=True, exist_ok=True)
        request = RunRequest.read(master, None, crawl_file, overrides)
        files = {"stop_file": str((job_dir or Path()) / STOP_FILE), "scratch": str(job_dir) if job_dir else None}
        request = request.with_flags(
            backup, split_size, fetch_merge, **files, once=True, resume=resume, airflow=not no_airflow
        )
        if not resume:
            _close_batch(request.master, request.backup)
        elif not execute and not _has_splits_left(request.master):
            return out("No split is left to resume. Start an execution with -e.")
        run_job(request)


def _has_splits_left(master: str) -> bool:
    from crawl_ops.batches.batch import open_batch
    from crawl_ops.batches.chain import Chain
    from crawl_ops.steps.plan import planned_rest

    with open_master(master) as crawl:
        return bool(open_batch(crawl) or planned_rest(crawl, crawl.current(), Chain.begin(once=True, resume=True)))


def _close_batch(master: str, backup: str | None) -> None:
    """To plan afresh, an unfinished batch is closed with what it has saved."""
    from crawl_ops.steps.runner import abandon
    from crawl_ops.storage.crawl import Crawl

    with Crawl.at(master) as crawl:
        if crawl.exists() and abandon(crawl, backup):
            say("An unfinished batch is closed, and what it had saved is merged.")


def _configure_logging(path: Path) -> None:
    import configparser
    import logging.config

    from crawl_ops.settings.textfile import read_text

    parser = configparser.ConfigParser()
    try:
        parser.read_string(read_text(path), str(path))
        logging.config.fileConfig(parser, disable_existing_loggers=False)
    except InputError:
        raise
    except Exception as error:  # The file's own expressions are evaluated, and may raise anything.
        raise InputError(f"{path} is not a logging configuration ({error!r}). Mend it, or leave -l out.") from None
