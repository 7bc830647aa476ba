"""The `vkwatch` command. Only the module of the command that runs is imported."""

import io
import os
import sys
import traceback
from importlib import import_module

import typer

from ..data.errors import VkwatchError

# Each module has `command`: a function, or a Typer app if it has subcommands.
COMMANDS = {
    "demo": ("demo", "Measure this machine briefly, add the sample history and open the dashboard."),
    "doctor": ("doctor", "Show the fingerprint, and what each policy would do here."),
    "run": ("run", "Run a benchmark and store its results."),
    "import": ("import_", "Read saved output and bundles."),
    "results": ("results", "List measurements."),
    "changes": ("changes", "List regressions, improvements, failures and better policies."),
    "triage": ("triage", "Set the state of a change."),
    "compare": ("compare", "Compare two builds, a pull request, policies, drivers, backends or flags."),
    "tune": ("tune", "Find the switches and flags that are fastest on this GPU."),
    "bisect": ("bisect", "Find the first bad commit."),
    "nightly": ("nightly", "Do a runner's whole night."),
    "serve": ("serve", "Serve the dashboard and the API."),
    "upload": ("upload", "Send results to a server."),
    "token": ("token", "Create, list and revoke upload tokens."),
    "alert": ("alert", "Keep GitHub issues and a pull-request comment current."),
    "report": ("report", "Write a static HTML or Markdown report."),
    "export": ("export", "Write results as a bundle, CSV, Parquet or llama-bench JSONL."),
    "forget": ("forget", "Remove runs."),
    "backup": ("backup", "Copy the store, safely, while it is in use."),
    "restore": ("restore", "Replace the store with a backup."),
}


def build_app(wanted: str | None) -> typer.Typer:
    """The app with one command loaded, or with every name and summary where `wanted` is none of them."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_vkwatch)
    if wanted not in COMMANDS:
        for name, (_, summary) in COMMANDS.items():
            app.command(name, short_help=summary)(lambda: None)
        return app
    command = import_module(f".{COMMANDS[wanted][0]}", __package__).command
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=wanted)
    else:
        app.command(wanted)(command)
    return app


def _vkwatch() -> None:
    """Track the performance of llama.cpp's Vulkan backend across commits, devices and memory policies."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8, not Windows' code page. An imported name may not fit a terminal's encoding.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")
    try:
        build_app(next((word for word in sys.argv[1:] if word in COMMANDS), None))(prog_name="vkwatch")
    except BrokenPipeError:
        os._exit(0)  # the reader has what it wanted, and a normal exit would try to flush again
    except (VkwatchError, OSError) as error:
        print(f"vkwatch: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)  # Python's own 1 would read as "a regression was found"


if __name__ == "__main__":
    main()
