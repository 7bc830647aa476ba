"""What the pages call a device, a driver, a commit and a time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from ...data.model.runs import Build
from ...data.model.series import Series
from ...data.text import counted

LLAMA_CPP = "https://github.com/ggml-org/llama.cpp"
UNNAMED = "not named"  # a pasted profile may name no model or test
MEMORY_CLASSES = {
    "uma": "unified memory",
    "full_bar": "full BAR",
    "small_bar": "small BAR",
    "no_bar": "no BAR",
    "software": "software device",
}


def device_key(series: Series) -> str:
    """What a link calls a device."""
    return f"{series.machine}/{series.device_id or ''}"


def driver_name(series: Series) -> str:
    """What a link calls a driver. A backend other than Vulkan stands in for its driver."""
    return series.driver or (series.backend if series.backend != "Vulkan" else None) or ""


def backend_and_driver(series: Series) -> str:
    """Such as "Vulkan RADV" or "CUDA". A driver that the device's own name says, as with "NVIDIA", is left out."""
    is_said = series.backend and (series.device or "").startswith(f"{series.driver} ")
    return " ".join(filter(None, (series.backend, None if is_said else series.driver)))


def repository(build: Build, series: Series | None = None) -> str | None:
    """A build that names no repository is llama.cpp's, unless the benchmark is the user's own command."""
    if build.repository:
        return build.repository if re.fullmatch(r"https?://[^\s<>\"']+", build.repository) else None
    return None if series and series.benchmark == "command" else LLAMA_CPP


def revision(build: Build) -> str | None:
    """What git calls the build, or the one that a variant is based on."""
    return build.commit or (None if build.number is None else f"b{build.number}")


def end_names(builds: Sequence[Build]) -> list[str]:
    """The names of the first build and the last, or one name if they are the same."""
    return list(dict.fromkeys([builds[0].name, builds[-1].name])) if builds else []


def timestamp(time: datetime | None) -> str | None:
    return time and f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
