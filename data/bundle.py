"""The bundle: gzipped JSON Lines, a header and then one Run a line."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from .errors import VkwatchError
from .files import flush, replacing
from .model.record import Record
from .model.runs import MAX_NESTING, Run
from .privacy import scrubbed

FORMAT = "vkwatch-bundle"
VERSION = 1
SUFFIX = ".vkw"
MAX_RUN_BYTES = 32 * 2**20
_MEMBER_START = b"\x1f\x8b\x08\0\0\0\0\0"  # of each write: gzip's header, with no name and no time


class BundleError(VkwatchError):
    """The bytes are not a bundle that this version can read."""


class BundleTooLarge(BundleError):
    """Unpacked, it passes a limit."""


class _Header(Record, frozen=True):
    format: str
    version: int


def write_bundle(runs: Iterable[Run], file: IO[bytes]) -> int:
    """Write runs and count them."""
    encoder, count = msgspec.json.Encoder(), 0
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=4, mtime=0) as packed:
        packed.write(encoder.encode(_Header(FORMAT, VERSION)) + b"\n")
        for run in runs:
            packed.write(encoder.encode(scrubbed(run)) + b"\n")
            count += 1
    return count


def bundle_bytes(runs: Iterable[Run]) -> bytes:
    buffer = io.BytesIO()
    write_bundle(runs, buffer)
    return buffer.getvalue()


def append_to_bundle(path: Path, runs: Iterable[Run]) -> None:
    """Add runs to a bundle, new or old, in one write: bundles that are joined are one bundle."""
    old = path.read_bytes() if path.exists() else b""
    try:
        text = gzip.decompress(old)
        is_whole = True
    except (gzip.BadGzipFile, EOFError, zlib.error):
        text, is_whole = _whole_lines(old, path), False
    if text and FORMAT.encode() not in text[:100]:
        raise BundleError(f"{path} exists and is not a bundle. Choose another name.")
    if is_whole:
        with path.open("ab") as file:
            file.write(bundle_bytes(runs))
        flush(path)
    else:  # nothing after a tear could be read
        with replacing(path.resolve()) as mended:
            mended.write_bytes(gzip.compress(text, 4, mtime=0) + bundle_bytes(runs))


def _whole_lines(torn: bytes, path: Path) -> bytes:
    """All that can be read of a bundle in which a kill has cut a write short, before and after the cut."""
    if not (is_bundle(torn) or _MEMBER_START.startswith(torn[: len(_MEMBER_START)])):
        raise BundleError(f"{path} exists and is not a bundle. Choose another name.")
    lines = []
    for member in re.split(b"(?=%s)" % re.escape(_MEMBER_START), torn):
        while member.strip(b"\0"):  # a power cut can leave zeros
            unpacker = zlib.decompressobj(wbits=31)
            try:
                text = unpacker.decompress(member)
            except zlib.error as error:
                raise BundleError(f"{path} is damaged, and was left as it is. Choose another name.") from error
            lines.append(text[: text.rfind(b"\n") + 1])
            member = unpacker.unused_data
    return b"".join(lines)


def is_bundle(start: bytes) -> bool:
    """Whether a file that starts with these bytes, a few hundred or more, is a bundle."""
    try:
        return FORMAT.encode() in zlib.decompressobj(wbits=31).decompress(start, 100)
    except zlib.error:
        return False


def read_bundle(file: IO[bytes], max_bytes: int | None = None) -> Iterator[Run]:
    """The runs, one at a time. `max_bytes` limits the unpacked size."""
    decode, number, size = msgspec.json.Decoder(Run).decode, 1, 0
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            _check_header(packed.readline(1024))
            while line := packed.readline(MAX_RUN_BYTES + 1):
                number, size = number + 1, size + len(line)
                if len(line) > MAX_RUN_BYTES:
                    raise BundleTooLarge(f"a run may take at most {MAX_RUN_BYTES:,} bytes", line=number)
                if max_bytes is not None and size > max_bytes:
                    raise BundleTooLarge(f"the bundle unpacks to more than {max_bytes:,} bytes")
                if line.startswith(b'{"format"'):  # bundles joined with cat
                    _check_header(line)
                else:
                    yield _shallow(decode(line))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BundleError(str(error), line=number) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BundleError(f"not a whole vkwatch bundle: {error}") from error


def _shallow(run: Run) -> Run:
    level: list[Any] = [measurement.extra for measurement in run.measurements]
    for _ in range(MAX_NESTING):
        inside = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return run
    raise msgspec.ValidationError(f"extra fields may nest at most {MAX_NESTING} deep")


def _check_header(line: bytes) -> None:
    try:
        header = msgspec.json.decode(line, type=_Header)
    except msgspec.DecodeError:
        header = _Header("", 0)
    if header.format != FORMAT:
        raise BundleError("not a vkwatch bundle: its first line is not a bundle's header")
    if header.version > VERSION:
        raise BundleError(f"bundle version {header.version} is newer than this vkwatch reads ({VERSION}). Upgrade it.")
