"""Fixtures for every test, and the `--all` switch that adds the slow tests and forbids skipping."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.web import Web

pytest_plugins = ["tests.servers.fixtures"] if (Path(__file__).parent / "servers/fixtures.py").exists() else []

# Property tests draw the same examples on every run and ignore the clock, so a busy machine cannot fail them.
settings.register_profile("repeatable", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("repeatable")

# Outside data that is no part of the project: the one thing that a full run may lack.
MAY_BE_ABSENT = "../shared"


@pytest.fixture
def web():
    with Web() as web:
        yield web


@pytest.fixture
def tls_web():
    with Web(tls=True) as web:
        yield web


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked `servers`, and fail on a skip")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--all"):
        return
    for item in items:
        if item.get_closest_marker("servers"):
            item.add_marker(pytest.mark.skip(reason="needs real servers, a browser or much time: tests/run --all"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)


def _forbid_skip(report, config):
    if config.getoption("--all") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if MAY_BE_ABSENT not in reason:
            report.outcome, report.longrepr = "failed", f"--all allows no skip. {reason}"
    return report
