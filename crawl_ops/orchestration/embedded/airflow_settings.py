"""Airflow's settings, as environment variables: those of any Airflow that runs crawls, and the embedded one's."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from crawl_ops import bundled
from crawl_ops.orchestration.embedded.home import Home

SHARED: Mapping[str, str] = {
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    # A batch is some twenty short tasks in a row, so the scheduler's pauses add up.
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.2",
    # A fetch whose worker died is retried after a minute, not five.
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "60",
    # A fetch keeps every core busy, and an answer that is merely slow must not fail it.
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "30",
    # Celery hands a task out again after this long, so it must exceed any fetch.time_limit.
    "AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT": "86400",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "30",
    "AIRFLOW__API__INSTANCE_NAME": "JobStream",
}

# The caller's own Airflow is not this one. Without bytecode, Airflow would compile some 3,000 modules at every start.
_NOT_INHERITED = re.compile(r"AIRFLOW__.*|AIRFLOW_HOME|AIRFLOW_CONFIG|PYTHONDONTWRITEBYTECODE")


def embedded_environment(home: Home, url: str, closed_port: int) -> dict[str, str]:
    """Build the embedded Airflow's environment from the caller's. `JOBSTREAM_AIRFLOW__X__Y` sets `AIRFLOW__X__Y`."""
    inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)}
    overrides = {
        name.removeprefix("JOBSTREAM_"): value
        for name, value in os.environ.items()
        if name.startswith("JOBSTREAM_AIRFLOW__")
    }
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    return {
        **inherited,
        **SHARED,
        "AIRFLOW_HOME": str(home.root),
        "AIRFLOW__CORE__DAGS_FOLDER": str(bundled.folder("dags")),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(bundled.folder("plugins")),
        "AIRFLOW__CORE__PARALLELISM": "6",
        "AIRFLOW__CORE__MP_START_METHOD": "fork",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{home.username}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home.password_file),
        "AIRFLOW__CORE__FERNET_KEY": home.key("fernet"),
        "AIRFLOW__API__SECRET_KEY": home.key("api"),
        "AIRFLOW__API_AUTH__JWT_SECRET": home.key("jwt", size=64),
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__BASE_URL": url,
        # Logs are read from disk, but the UI also asks a log server, which must not be another Airflow's.
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": f"{__name__}.loopback",
        "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": str(closed_port),
        "AIRFLOW__LOGGING__NAMESPACE_LEVELS": "http.access=WARNING",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        "JOBSTREAM_EMBEDDED": str(home.root),
        "JOBSTREAM_MASTERDIR": os.environ.get("JOBSTREAM_MASTERDIR") or str(Path.cwd() / "crawl"),
        "no_proxy": no_proxy,
        **overrides,
    }


def loopback() -> str:
    return "127.0.0.1"
