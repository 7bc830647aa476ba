"""Run a program so that nothing it started outlives it."""

import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from . import system

Command = str | Sequence[str | Path]  # a string goes to the shell
OnWait = Callable[[float, str], None]  # is told the seconds so far, and the last line of output

PROGRESS_SECONDS = 30
KEPT_BYTES = 16 * 2**20  # of each stream: its start and its end


@dataclass(frozen=True)
class Finished:
    command: str
    returncode: int  # negative for a signal
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out

    @property
    def log(self) -> str:
        return "\n".join(text for text in (self.stdout, self.stderr) if text)

    @property
    def last_error_line(self) -> str:
        return self.stderr.strip().rpartition("\n")[2]


class Process(ExitStack):
    """A program that runs for as long as a `with` block. `finish(0)` stops it sooner, and gives its output.

    It writes to files, so neither a full pipe nor a child that holds one can block us.
    """

    def __init__(self, command: Command, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
        super().__init__()
        self.command = command if isinstance(command, str) else system.shell_command(command)
        self._out = self.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._err = self.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._mark = f"VKWATCH_PROCESS_{uuid.uuid4().hex.upper()}"
        self._older = set(psutil.pids())
        env = {**(os.environ if env is None else env), self._mark: "1"}
        try:
            self._start(command, env | system.loader_variables(env), cwd)
        except BaseException:  # Ctrl-C can come before the `with` block has begun
            self._kill_marked()
            raise

    def _start(self, command: Command, env: Mapping[str, str], cwd: Path | None) -> None:
        started = time.perf_counter()
        self._popen = subprocess.Popen(
            system.for_the_shell(command, env) if isinstance(command, str) else command,
            shell=isinstance(command, str),
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
            creationflags=system.CREATION_FLAGS,
        )
        # A thread, since Popen's own wait with a timeout polls, and would round a wall time up by as much as 50 ms.
        self._ended, self._seconds = threading.Event(), 0.0
        threading.Thread(target=self._wait, args=[started], daemon=True).start()
        self._alive = self.enter_context(ExitStack())
        self._alive.callback(self._ended.wait)
        self._alive.enter_context(system.process_tree(self._popen.pid))
        self._alive.callback(self._kill_marked)

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def finish(
        self, timeout: float | None, on_wait: OnWait | None = None, doomed_by: re.Pattern[str] | None = None
    ) -> Finished:
        """Wait for it, for that many seconds at most, and give its output.

        Once its output matches `doomed_by`, its children are asked to stop, so that they can tidy up and it ends soon.
        """
        began = reported = time.monotonic()
        deadline = began + (math.inf if timeout is None else timeout)
        while self.running and (now := time.monotonic()) < deadline:
            if on_wait and now - reported >= PROGRESS_SECONDS:
                reported, output = now, _text(self._out).strip() or _text(self._err).strip()
                on_wait(now - began, output.rpartition("\n")[2])
            if doomed_by and any(doomed_by.search(_text(stream)) for stream in (self._out, self._err)):
                doomed_by = None
                self._terminate_children()
            self._ended.wait(min(deadline - now, 0.5))  # Ctrl-C cannot interrupt a wait on Windows
        timed_out = self.running
        self._alive.close()
        return Finished(self.command, self._popen.wait(), _text(self._out), _text(self._err), self._seconds, timed_out)

    def _terminate_children(self) -> None:
        with suppress(psutil.Error):
            for child in psutil.Process(self._popen.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.terminate()

    def _kill_marked(self) -> None:
        """Children that left the process group are found by a variable that they inherit."""
        descendants = []
        for pid in set(psutil.pids()) - self._older:
            with suppress(psutil.Error):
                if self._mark in (process := psutil.Process(pid)).environ():
                    descendants += [process, *process.children(recursive=True)]
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()

    def _wait(self, started: float) -> None:
        self._popen.wait()
        self._seconds = time.perf_counter() - started
        self._ended.set()


def run_process(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    on_wait: OnWait | None = None,
    doomed_by: re.Pattern[str] | None = None,
) -> Finished:
    with Process(command, env, cwd) as process:
        return process.finish(timeout, on_wait, doomed_by)


def gpu_program(module: str) -> list[str]:
    """The command that runs a module of collectors/gpu, which vkwatch's own process never loads."""
    return [sys.executable, "-P", "-m", f"vkwatch.collectors.gpu.{module}"]


def _text(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(KEPT_BYTES // 2)
    file.seek(max(len(start), size - KEPT_BYTES // 2))
    return (start + file.read()).decode(errors="replace")
