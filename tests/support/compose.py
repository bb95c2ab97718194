"""docker-compose.yaml as Compose reads it, and its Airflow services run as plain processes on loopback."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import ROOT
from crawl_ops.orchestration.embedded.rest import Api
from tests import servers
from tests.servers.process import Daemon, http
from tests.support.airflow import Operator


def make_secrets(file):
    subprocess.run([sys.executable, ROOT / "scripts/make_compose_env.py", file], check=True, capture_output=True)
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def compose_config(env_file):
    command = [servers.docker_compose(), "--env-file", env_file, "--profile", "hdfs", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


@dataclass(frozen=True)
class Cluster:
    url: str
    password: str
    airflow: Operator
    workers: tuple

    def page(self, path):
        token = http("POST", f"{self.url}/auth/token", json={"username": "admin", "password": self.password})
        return http("GET", self.url + path, headers={"Authorization": f"Bearer {token.json()['access_token']}"})


@contextmanager
def cluster(folder, stack, hdfs, **settings):
    """Each service has Compose's command and environment, with local addresses, and a home and scratch of its own."""
    password = make_secrets(folder / ".env")["ADMIN_PASSWORD"]
    services = json.loads(compose_config(folder / ".env").stdout)["services"]
    database = stack.enter_context(servers.postgres()).create_database()
    broker = stack.enter_context(servers.redis())
    [port] = servers.free_ports(1)
    url = f"http://127.0.0.1:{port}"
    places = {
        "postgres:5432/airflow": database.partition("@")[2],
        "redis:6379/0": broker.partition("//")[2],
        "http://api-server:8080": url,
        "http://127.0.0.1:8080": url,
        "webhdfs://hadoop@namenode:9870": hdfs.connection,
        "/opt/jobstream": str(ROOT),
    }

    def local(text):
        for there, here in places.items():
            text = text.replace(there, here)
        return text.replace("$$", "$")

    def daemon(service, name=None, options=""):
        home = folder / (name := name or service)
        (home / "scratch").mkdir(parents=True)
        environment = {
            **{key: local(value) for key, value in services[service]["environment"].items()},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "",
            "TMPDIR": str(home / "scratch"),
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "crawl_ops.orchestration.embedded.airflow_settings.loopback",
            **settings,
        }
        command = [local(word) for word in services[service]["command"]]
        command[-1:] = (
            [f"{command[-1]} {options}"] if command[0] == "sh" and options else [command[-1], *options.split()]
        )
        return Daemon(name, command, home, environment)

    daemon("migrate").finish()
    api_server = stack.enter_context(daemon("api-server"))
    stack.enter_context(daemon("dag-processor"))
    # A log server would bind every interface.
    stack.enter_context(daemon("scheduler", options="--skip-serve-logs"))
    workers = tuple(
        stack.enter_context(daemon("worker", name, f"--skip-serve-logs --celery-hostname {name}"))
        for name in ("worker-1", "worker-2")
    )
    api_server.wait_until(lambda: http("GET", f"{url}/api/v2/version").ok)
    with closing(Api(url, "admin", password)) as api:
        yield Cluster(url, password, Operator(api).of("jobstream"), workers)
