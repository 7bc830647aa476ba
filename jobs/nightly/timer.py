"""Have the system start `vkwatch nightly` each night: a timer of the user's systemd, or Windows' Task Scheduler."""

import os
from collections.abc import Mapping, Sequence
from datetime import time
from pathlib import Path
from subprocess import list2cmdline
from typing import NamedTuple
from xml.sax.saxutils import escape

from platformdirs import user_config_path

from ...collectors.machine.process import run_process
from ...collectors.machine.system import LIBRARY_PATH_VARIABLE, find_program, shell_command, system_and_architecture
from ...data.errors import VkwatchError

NAME = "vkwatch-nightly"

# A timer starts with next to no environment. These decide what is measured, how it is built and where it goes.
_KEPT_PREFIXES = ("VKWATCH_", "VK_", "GGML_VK_VISIBLE_DEVICES", "VULKAN_SDK", "HF_", "XDG_CACHE_", "XDG_DATA_HOME")
_KEPT_NAMES = ("PATH", LIBRARY_PATH_VARIABLE, "XDG_CONFIG_HOME", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")

_SERVICE = """\
[Unit]
Description=vkwatch's nightly measurements

[Service]
Type=oneshot
WorkingDirectory={folder}
EnvironmentFile={environment}
ExecStart={command}
"""
_TIMER = """\
[Unit]
Description=vkwatch's nightly measurements

[Timer]
OnCalendar=*-*-* {at:%H:%M}

[Install]
WantedBy=timers.target
"""
# Priority 5 is a normal process's. A task's default is lower, which would show in the figures.
_TASK = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers>
    <CalendarTrigger>
      <StartBoundary>2025-01-01T{at:%H:%M}:00</StartBoundary>
      <ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>
    </CalendarTrigger>
  </Triggers>
  <Settings>
    <WakeToRun>true</WakeToRun>
    <Priority>5</Priority>
  </Settings>
  <Actions>
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
      <WorkingDirectory>{folder}</WorkingDirectory>
    </Exec>
  </Actions>
</Task>
"""


class File(NamedTuple):
    path: Path
    text: str
    encoding: str = "utf-8"
    is_secret: bool = False


class Timer(NamedTuple):
    files: list[File]
    commands: list[list[str]]  # that switch it on
    advice: str

    def install(self) -> None:
        if not find_program(program := self.commands[0][0]):
            raise VkwatchError(f"This machine has no {program}. Start `vkwatch nightly` from cron, or from CI.")
        for file in self.files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            file.path.unlink(missing_ok=True)
            file.path.touch(0o600 if file.is_secret else 0o644)
            file.path.write_text(file.text, file.encoding)
        for command in self.commands:
            if not (finished := run_process(command, timeout=60)).ok:
                raise VkwatchError(f"The timer's files are written, but `{finished.command}` failed: {finished.log}")


def timer_for(command: Sequence[str], at: time, needs: Sequence[str] = ()) -> Timer:
    """One that runs this command in the current folder. `needs` names further variables for it."""
    system, _ = system_and_architecture()
    if system == "macos":
        line = f"{at.minute} {at.hour} * * * cd {shell_command([Path.cwd()])} && {shell_command(command)}"
        raise VkwatchError(f"vkwatch has no timer for macOS. Add this line with `crontab -e`:\n{line}")
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_KEPT_PREFIXES) or name in (*_KEPT_NAMES, *needs)
    }
    return (windows_task if system == "windows" else systemd_timer)(command, at, variables)


def systemd_timer(command: Sequence[str], at: time, variables: Mapping[str, str]) -> Timer:
    units = user_config_path("systemd") / "user"
    environment = units / f"{NAME}.env"  # apart from the unit, which any user can ask systemd to show
    service = _SERVICE.format(
        folder=str(Path.cwd()).replace("%", "%%"),
        environment=str(environment).replace("%", "%%"),
        command=" ".join(_quoted(word).replace("\n", r"\n").replace("%", "%%").replace("$", "$$") for word in command),
    )
    files = [
        File(units / f"{NAME}.service", service),
        File(units / f"{NAME}.timer", _TIMER.format(at=at)),
        File(environment, "".join(f"{name}={_quoted(value)}\n" for name, value in variables.items()), is_secret=True),
    ]
    commands = [["systemctl", "--user", "daemon-reload"], ["systemctl", "--user", "enable", "--now", f"{NAME}.timer"]]
    advice = (
        f"`loginctl enable-linger` lets it run while you are logged out. `journalctl --user -u {NAME}` shows each "
        f"night, and `systemctl --user disable --now {NAME}.timer` ends it."
    )
    return Timer(files, commands, advice)


def windows_task(command: Sequence[str], at: time, variables: Mapping[str, str]) -> Timer:
    program, *arguments = command
    fields = {"program": program, "arguments": list2cmdline(arguments), "folder": str(Path.cwd())}
    text = _TASK.format(at=at, **{name: escape(value) for name, value in fields.items()})
    file = File(user_config_path("vkwatch", appauthor=False) / f"{NAME}.xml", text, "utf-16")
    advice = f"It runs while you are logged in, and `schtasks /Delete /TN {NAME}` ends it."
    if own := [name for name in variables if name.startswith("VKWATCH_")]:
        advice += f" A task sees only your saved variables, so save {', '.join(own)} with `setx NAME VALUE`."
    return Timer([file], [["schtasks", "/Create", "/F", "/TN", NAME, "/XML", str(file.path)]], advice)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
