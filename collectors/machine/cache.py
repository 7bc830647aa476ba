"""Small records that this machine keeps between jobs, as JSON files in the user's cache folder."""

from typing import TypeVar

import msgspec

from ...data.config import cache_path

T = TypeVar("T")


def read_cached(name: str, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode((cache_path() / f"{name}.json").read_bytes(), type=shape)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_cached(name: str, record: object) -> None:
    file = cache_path() / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(msgspec.json.encode(record))
