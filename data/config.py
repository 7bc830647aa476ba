"""vkwatch.toml. Each feature declares the shape of its own section."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from platformdirs import user_cache_path, user_config_path

from .errors import VkwatchError

SECTIONS = ("alerts", "aliases", "build", "nightly", "policies", "serve")

T = TypeVar("T")


def config_path() -> Path | None:
    """$VKWATCH_CONFIG, else vkwatch.toml here, else the one in the user's settings folder."""
    if named := os.environ.get("VKWATCH_CONFIG"):
        return Path(named)
    places = (Path("vkwatch.toml"), user_config_path("vkwatch", appauthor=False) / "vkwatch.toml")
    return next((path for path in places if path.is_file()), None)


def cache_path() -> Path:
    """Where builds, models and other things that can be made again are kept."""
    return Path(os.environ.get("VKWATCH_CACHE") or user_cache_path("vkwatch", appauthor=False)).absolute()


def section(name: str, shape: type[T]) -> T:
    """One section as `shape`, which is a dict type or a struct whose fields have defaults."""
    path = config_path()
    try:
        return msgspec.convert(_read(path).get(name, {}) if path else {}, shape)
    except msgspec.ValidationError as error:
        raise VkwatchError(f"{path}, [{name}]: {error}") from error


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise VkwatchError(f"{path} is not UTF-8, which TOML requires. Save it again as UTF-8.") from error
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Escaped, the line shows what pasting left in it, such as a no-break space or curly quotes.
        place, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        line = f": {lines[int(place[1]) - 1][:200]!a}" if place else ""
        raise VkwatchError(f"{path}: {error}{line}") from error
    if unknown := sorted(set(document) - set(SECTIONS)):
        raise VkwatchError(f"{path}: unknown section [{unknown[0]}]. The sections are {', '.join(SECTIONS)}.")
    return document
