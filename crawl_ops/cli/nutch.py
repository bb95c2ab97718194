"""`jobstream nutch`. Its own package reads the arguments, since Nutch's flags have one dash."""

from typer import Context, Exit, Typer

from crawl_ops.cli.display import showing_log
from crawl_ops.cli.exits import exit_codes
from crawl_ops.cli.terminal import out, say

app = Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)
def nutch(context: Context) -> None:
    """Run one of Apache Nutch's commands on a crawl."""
    from crawl_ops.nutch.commands import FAILED, run_command

    try:
        with exit_codes(), showing_log("crawl_ops"):  # as Nutch shows its log
            code = run_command(context.args, out, say)
    except SystemExit as leaving:
        if leaving.code not in (1, 2):
            raise
        code = FAILED  # To Nutch's scripts, 1 means that nothing was due.
    raise Exit(code)
