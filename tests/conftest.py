import json
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from command import VKWATCH, run_vkwatch
from vkwatch.data.store.database import Store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell has its background jobs ignore Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's store, settings or caches, or leaves anything in the checkout."""
    for name in [name for name in os.environ if name.startswith(("GGML_", "GITHUB_", "VKWATCH_T"))]:
        monkeypatch.delenv(name)
    for name in ("VKWATCH_CONFIG", "GITLAB_CI", "BUILDKITE", "CIRCLECI", "TF_BUILD", "CODEBUILD_BUILD_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("VKWATCH_DB", str(tmp_path / "store.duckdb"))
    monkeypatch.setenv("VKWATCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("VKWATCH_LOCK", str(tmp_path / "machine.lock"))
    monkeypatch.setenv("VKWATCH_RELEASES", "no test may reach GitHub")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", "2")  # or a large machine would make more builds
    monkeypatch.setenv("GALLIVM_PERF", "nopt")  # lavapipe spends longer optimising a shader than a test runs it
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def store(isolated):
    """The store that `vkwatch` uses in this test."""
    return Store()


@pytest.fixture
def vkwatch(isolated):
    """Run the real command, check its exit code, and return the finished process; `.json` parses its output."""

    def run(*arguments, code=0, env=None, input=None, timeout=600):
        process = run_vkwatch([*map(str, arguments)], os.environ | (env or {}), input, timeout)
        assert code is None or process.returncode == code, process.stdout + process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        if "--json" in arguments and process.stdout:
            process.json = json.loads(process.stdout)
        return process

    return run


@pytest.fixture(scope="session")
def llama_bin():
    """The folder of a real llama-bench and llama-server with the Vulkan backend: release b9222."""
    folder = Path(os.environ.get("VKWATCH_LLAMA_BIN") or Path(__file__).parents[1] / ".tools/llama/bin")
    if not (folder / "llama-bench").exists():
        pytest.fail(f"No llama-bench in {folder}. Run ./scripts/test, which installs one.")
    return folder


@pytest.fixture(autouse=True)
def vkwatch_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(VKWATCH).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A skipped test is a failed one: a missing tool must never pass for success."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"Tests may not skip: {report.longrepr}"
    return report
