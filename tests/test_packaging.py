"""The pins cover the project, and an installed package works with no checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.measure import ROOT


def pins(*files):
    lines = [line for file in files for line in (ROOT / file).read_text().splitlines() if not line.startswith("#")]
    return [Requirement(line) for line in lines]


def unmet(wanted, pinned):
    def met(need):
        versions = [str(pin.specifier)[2:] for pin in pinned if pin.name == canonicalize_name(need.name)]
        return versions and all(version in need.specifier for version in versions)

    return [line for line in wanted if not met(Requirement(line))]


def test_every_requirement_is_one_version_from_no_named_place():
    for pin in pins("requirements.txt", "requirements-nodeps.txt", "requirements-dev.txt"):
        assert (pin.url, [clause.operator for clause in pin.specifier]) == (None, ["=="])


def test_the_pins_meet_pyproject():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    missing = unmet(pyproject["project"]["dependencies"], pins("requirements.txt"))
    missing += unmet(pyproject["dependency-groups"]["dev"], pins("requirements.txt", "requirements-dev.txt"))
    assert not missing, "run scripts/pin_requirements.py"


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def uv(*arguments):
    return call(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that what is tested is what is on disk."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("crawl_ops", "dags", "plugins", "include"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    call("git", "init", cwd=copy)
    call("git", "add", ".", cwd=copy)
    call("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-m", "All", cwd=copy)
    return copy


@pytest.mark.servers
@pytest.mark.parametrize(("source", "flags"), [("wheel", []), ("git", ["--no-airflow"])])
def test_an_installed_package_runs_the_demo(source, flags, repository, tmp_path):
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path / "dist", repository)
    package = next(tmp_path.glob("dist/*.whl"), f"git+{repository.as_uri()}")
    venv.create(tmp_path / "venv", symlinks=True)
    uv("pip", "install", "--no-deps", "--python", tmp_path / "venv/bin/python", package)
    # The dependencies are borrowed. Their folder's own .pth files, which lead to the checkout, are not read.
    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "JOBSTREAM_HOME")}
    outside = {"cwd": tmp_path, "env": environment | {"XDG_STATE_HOME": str(tmp_path / "state")}}
    jobstream = tmp_path / "venv/bin/jobstream"

    call(jobstream, "demo", *flags, **outside)

    found = call(jobstream, "sql", "-m", "demo-crawl", "--format", "json", "SELECT title FROM pages", **outside)
    assert {"title": "Ferry times"} in json.loads(found)
    for name in call("git", "ls-files", "dags", "plugins", "include", cwd=repository).splitlines():
        assert (site / "crawl_ops/_bundled" / name).is_file()
    assert (tmp_path / "state/jobstream").exists() == (not flags)
