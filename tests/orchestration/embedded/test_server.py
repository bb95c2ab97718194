"""The embedded Airflow ends whole, however its command ends, and a crawl that it was running resumes."""

import json
import os
import signal
import subprocess
import sys

import pytest

from crawl_ops.batches.chain import Chain
from crawl_ops.errors import JobStreamError
from crawl_ops.operations.seeding import prepare
from crawl_ops.orchestration.embedded import server as embedded_server
from crawl_ops.orchestration.embedded.runner import run_on_airflow
from tests.support.airflow import Gate, embedded_airflow, fetched_urls, processes_in, until

COMMAND = """
import sys
from crawl_ops.orchestration.embedded.server import airflow
from crawl_ops.orchestration.embedded.runner import run_on_airflow
from crawl_ops.batches.chain import Chain
with airflow(print) as server:
    run_on_airflow(server, sys.argv[1], None, Chain.begin(), print)
"""


@pytest.mark.servers
def test_a_killed_command_takes_airflow_with_it_and_the_next_resumes(web, tmp_path):
    master, gate = str(tmp_path / "crawl"), Gate(web, "a.localhost", "/gate")
    home = web.page("a.localhost", "/", links=[gate.url])
    prepare(master, [home], overrides={"fetch.delay": "0", "fetch.timeout": "300"})
    environment = {**os.environ, "JOBSTREAM_HOME": str(tmp_path / "home")}
    with subprocess.Popen([sys.executable, "-c", COMMAND, master], env=environment) as command:
        try:
            gate.await_visit()
        finally:
            command.kill()
    session = json.loads((tmp_path / "home/airflow/address.json").read_text())["pid"]
    until(lambda: not processes_in(session), "Airflow to end")

    gate.opened.set()
    with embedded_airflow(tmp_path) as airflow:
        run_on_airflow(airflow.server, master, None, Chain.begin(), print)
        assert airflow.finish() == ["failed", "success"]
        assert fetched_urls(master) == [home, gate.url]
        assert web.paths() == ["/", "/gate", "/gate"]

        airflow.server.process.send_signal(signal.SIGKILL)
        with pytest.raises(JobStreamError, match="Airflow has stopped"):
            airflow.server.wait()
        until(lambda: not processes_in(airflow.server.process.pid), "the rest of Airflow to end")


def test_a_home_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("JOBSTREAM_HOME", str(tmp_path / "file"))
    with pytest.raises(JobStreamError, match="Set JOBSTREAM_HOME"), embedded_server.airflow(print):
        pass
