"""`jobstream status`."""

from typer import Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Master, ReportAs, ReportFormat, open_master
from crawl_ops.cli.terminal import out

app = Typer()


@app.command()
def status(master: Master = DEFAULT_MASTER, form: ReportAs = ReportFormat.TEXT) -> None:
    """Print the crawl's totals, and the progress of its open batch."""
    from crawl_ops.cli.rows import as_json
    from crawl_ops.cli.status_report import StatusReport

    with open_master(master) as crawl:
        report = StatusReport.read(crawl)
    out(as_json(report.fields(), indent=2) if form is ReportFormat.JSON else report.text(master))
