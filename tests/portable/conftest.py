"""Tests that need no GPU and no Linux. With `--confcutdir tests/portable`, they need only pytest and a C compiler."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    for name in ("VKWATCH_DB", "VKWATCH_CACHE", "VKWATCH_LOCK", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.delenv("VKWATCH_CONFIG", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vkwatch():
    """Run the command with its output redirected, and give that output, which must be UTF-8."""

    def run(*arguments, code=0):
        process = subprocess.run([sys.executable, "-m", "vkwatch.cli.main", *map(str, arguments)], capture_output=True)
        assert process.returncode == code, (process.stdout + process.stderr).decode(errors="replace")
        return process.stdout.decode()

    return run


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """stand_in.c, compiled. Under Wine there is no compiler, so $VKWATCH_STAND_IN names it."""
    if ready := os.environ.get("VKWATCH_STAND_IN"):
        return Path(ready)
    folder = tmp_path_factory.mktemp("program")
    subprocess.run(["gcc", Path(__file__).with_name("stand_in.c"), "-o", folder / "stand_in"], check=True)
    [program] = folder.iterdir()
    return program
