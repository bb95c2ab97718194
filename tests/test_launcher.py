"""`./jobstream` on a checkout whose project is a few lines, so that each install takes a moment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.measure import ROOT

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "tiny"
version = "1"
scripts.jobstream = "tiny:main"
"""
PROGRAM = "import os, sys\ndef main():\n    print(os.getcwd(), sys.argv[1:], sys.stdin.read())\n    return 3\n"

pytestmark = pytest.mark.servers


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    checkout = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    shutil.copy(ROOT / "jobstream", checkout)
    (checkout / "pyproject.toml").write_text(PYPROJECT)
    (checkout / "tiny").mkdir()
    (checkout / "tiny/__init__.py").write_text(PROGRAM)
    (checkout / "requirements.txt").touch()
    (checkout / "requirements-nodeps.txt").touch()
    monkeypatch.setenv("JOBSTREAM_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return checkout


def launch(command, *arguments, **options):
    return subprocess.run([command, *arguments], input="typed", capture_output=True, text=True, **options)


def test_it_installs_once_and_keeps_the_callers_folder_arguments_and_input(checkout, tmp_path):
    (tmp_path / "link").symlink_to("a checkout/jobstream")

    first, second = (launch("./link", "two words", cwd=tmp_path) for _ in range(2))

    assert "Setting up" in first.stderr
    assert (first.returncode, first.stdout) == (3, f"{tmp_path} ['two words'] typed\n")
    assert (second.returncode, second.stdout, second.stderr) == (3, first.stdout, "")


def test_two_first_uses_at_once_share_one_install(checkout):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([checkout / "jobstream"], **pipes) for _ in range(2)]

    assert sum("Setting up" in process.communicate()[1] for process in both) == 1
    assert [process.returncode for process in both] == [3, 3]


def test_it_follows_a_changed_project_a_move_and_a_broken_off_install(checkout, tmp_path):
    launch(checkout / "jobstream")
    (checkout / "pyproject.toml").write_text(PYPROJECT + 'scripts.other = "tiny:main"\n')
    assert "Updating" in launch(checkout / "jobstream").stderr
    assert (checkout / ".venv/bin/other").exists()

    moved = checkout.rename(tmp_path / "moved")
    assert launch(moved / "jobstream").returncode == 3

    (moved / "requirements.txt").write_text("./no-such-package\n")
    failed = launch(moved / "jobstream")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "run the same command again" in failed.stderr

    (moved / "requirements.txt").write_text("")
    again = launch(moved / "jobstream")
    assert again.returncode == 3
    assert "Setting up" in again.stderr


def test_plain_pip_takes_over_when_uv_fails(checkout, tmp_path, monkeypatch):
    (tmp_path / "uv").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    result = launch(checkout / "jobstream")

    assert "Trying pip" in result.stderr
    assert result.returncode == 3
