"""Call a function in several Python processes, which end with this one however it ends.

A worker of `multiprocessing` waits for ever for a parent that was killed. These only write, and find the pipe shut.
"""

import gc
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class WorkerLost(Exception):
    """A worker could not start, raised an exception or was killed."""


def map_in_workers(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Generator[Result, None, None]:
    """The results in order. Each worker is at most one result ahead of the caller, which bounds the memory."""
    command, results = [sys.executable, "-P", "-m", __name__], []
    with ExitStack() as stack:
        try:
            for first in range(workers):
                worker = stack.enter_context(
                    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
                )
                stack.callback(worker.kill)
                assert worker.stdin and worker.stdout
                with worker.stdin:
                    pickle.dump((function, tasks[first::workers]), worker.stdin)
                results.append(worker.stdout)
            yield from map(pickle.load, islice(cycle(results), len(tasks)))
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise WorkerLost from error


def _work() -> None:
    gc.disable()  # the process is short-lived, and may make millions of objects
    function, tasks = pickle.load(sys.stdin.buffer)
    for task in tasks:
        pickle.dump(function(task), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _work()
