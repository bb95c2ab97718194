"""The DAG file of docs/operating.md, on an Airflow that is started by its own commands with its own defaults."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest
import requests

from benchmarks.measure import ROOT
from crawl_ops.orchestration.embedded.rest import Api
from tests.support.airflow import Operator, fetched_urls, free_port, processes_in, site, until

pytestmark = pytest.mark.servers

MANUAL = ROOT / "docs" / "operating.md"


@pytest.fixture
def plain_airflow(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    (tmp_path / "dags").mkdir()
    (tmp_path / "simple_auth_manager_passwords.json.generated").write_text(json.dumps({"admin": "for-this-test"}))
    environment = {
        "PATH": os.environ["PATH"],
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "3",
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",  # the tests share two cores
    }
    command, components = [sys.executable, "-m", "airflow"], []

    def start():
        subprocess.run([*command, "db", "migrate"], env=environment, check=True)
        for words in (f"api-server --host 127.0.0.1 --port {port}", "dag-processor", "scheduler --skip-serve-logs"):
            components.append(subprocess.Popen([*command, *words.split()], env=environment, start_new_session=True))
        until(lambda: _answers(url), "the API server")
        return Api(url, "admin", "for-this-test")

    yield start
    for component in components:
        while left := processes_in(component.pid):
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        component.wait()


def _answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/api/v2/version").ok


def test_a_few_lines_crawl_and_a_second_dag_runs_on_the_commit(plain_airflow, web, tmp_path):
    urls, master = site(web, "a.localhost", 2), tmp_path / "crawl"
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)):
        code = code.replace("/data/crawls/docs", str(master)).replace("https://docs.example.org/", urls[0])
        (tmp_path / "dags" / f"example_{number}.py").write_text(code)

    with closing(plain_airflow()) as api:
        api.call("POST", "pools", {"name": "crawling", "slots": 1})
        crawl, consumer = Operator(api).of("jobstream_docs"), Operator(api).of("use_new_pages")
        consumer.pause(False)
        crawl.pause(False)
        [run] = until(crawl.runs, "the scheduled run")
        assert crawl.finish() == ["success"]
        assert {(task["pool"], task["queue"]) for task in crawl.tasks(run["dag_run_id"])} == {("crawling", "crawlers")}
        until(consumer.runs, "the run on the Asset")
        assert consumer.finish() == ["success"]
    assert fetched_urls(master) == urls
