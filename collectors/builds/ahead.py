"""Build commits before they are asked for, on the cores that one build leaves idle while ggml-vulkan.cpp compiles.

Each is built by a process and in a tree of its own, and goes into the cache. One that fails leaves nothing there, so it
is built again, and its error shown, only if it is really needed.
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec

from ..machine.process import Process
from .source import Origin, Revision


@contextmanager
def building(origin: Origin, revisions: Sequence[Revision], target: str) -> Iterator[None]:
    """The block ends when they do, since a build would disturb a measurement. An error or Ctrl-C stops them."""
    command = [sys.executable, "-P", "-m", f"{__package__}.spare_tree", msgspec.json.encode(origin).decode(), target]
    with ExitStack() as stack:
        builds = [
            stack.enter_context(Process([*command, revision.key, str(tree)]))
            for tree, revision in enumerate(revisions, start=1)
        ]
        yield
        for build in builds:
            build.finish(timeout=None, on_wait=_say_still_waiting)


def _say_still_waiting(seconds: float, last_line: str) -> None:
    logging.getLogger(__name__).warning("  Waiting for a commit that is built ahead. %s", last_line.strip()[:130])
