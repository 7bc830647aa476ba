"""Small records that this machine keeps between jobs, as JSON files in the user's cache folder."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ...data.config import cache_path

T = TypeVar("T")


def read_cached(name: str, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(_file(name).read_bytes(), type=shape)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_cached(name: str, record: object) -> None:
    _file(name).parent.mkdir(parents=True, exist_ok=True)
    _file(name).write_bytes(msgspec.json.encode(record))


def _file(name: str) -> Path:
    return cache_path() / f"{name}.json"
