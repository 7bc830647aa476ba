"""What the pages call things."""

import re
from datetime import UTC, datetime

from ..data.model.runs import Build
from ..data.model.series import Series
from ..data.text import counted, format_bytes

LLAMA_CPP = "https://github.com/ggml-org/llama.cpp"
MEMORY_CLASSES = {
    "uma": "unified memory", "full_bar": "full BAR", "small_bar": "small BAR", "no_bar": "no BAR",
    "software": "software device",
}  # fmt: skip


def device_key(series: Series) -> str:
    return f"{series.machine}/{series.device_id or ''}"


def device_name(series: Series) -> str:
    """Without the code name that one driver adds, where a model number tells the card."""
    return re.sub(r"(\d.*) \((?:RADV|LLVM) [^)]*\)$", r"\1", series.device) if series.device else series.machine


def driver_name(series: Series) -> str:
    """What runs the device. A backend other than Vulkan stands in for its driver."""
    return series.driver or (series.backend if series.backend != "Vulkan" else None) or ""


def driver_beside_device(series: Series) -> str:
    """Nothing for "llvmpipe" or "NVIDIA", which the device's name has said already."""
    return "" if device_name(series).startswith(f"{driver_name(series)} ") else driver_name(series)


def test_name(series: Series) -> str:
    size = "" if series.size_bytes is None else f" {format_bytes(series.size_bytes)}"
    return f"{series.test or series.benchmark}{size}"


def settings_text(settings: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(settings.items()))


def repository(build: Build, series: Series | None = None) -> str | None:
    """A saved llama-bench table names no repository, yet can be of no other. Any `command` can."""
    if build.repository:
        return build.repository if re.fullmatch(r"https?://[^\s<>\"']+", build.repository) else None
    return None if series and series.benchmark == "command" else LLAMA_CPP


def commit_address(build: Build, series: Series | None = None) -> str | None:
    home, name = repository(build, series), revision(build)
    return f"{home}/commit/{name}" if home and name else None


def revision(build: Build) -> str | None:
    """What git calls the build, or the one that a variant is based on."""
    return build.commit or (None if build.number is None else f"b{build.number}")


def natural(text: str) -> list[str]:
    """A sort key that puts pp64 before pp512."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text.lower())]


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def percent(ratio: float) -> str:
    """+4.2%, or a factor where a percentage would read badly."""
    if ratio >= 2:
        return f"{ratio:,.{int(ratio < 10)}f}×"
    return f"{(ratio - 1) * 100:+z.{int(abs(ratio - 1) < 0.1 or ratio < 0.05)}f}%".replace("-", "−")


def timestamp(time: datetime | None) -> str | None:
    return time and f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
