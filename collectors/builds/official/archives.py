"""What a release's archive is called, and how to unpack one without trusting it."""

import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from ....data.errors import VkwatchError
from ....data.text import format_bytes

LARGEST = 4 * 2**30  # bytes, packed or not. A Vulkan release has under 200 MB

_PLATFORMS = {"linux": "ubuntu-vulkan", "windows": "win-vulkan", "macos": "macos"}
_TAR_FROM = 7312  # about; the exact release is not documented


class BadArchive(VkwatchError):
    """It is damaged, or would write outside its folder."""


def archive_names(number: int, system: str, architecture: str) -> list[str]:
    """The names that this release's archive may have, the likelier first."""
    stem = f"llama-b{number}-bin-{_PLATFORMS[system]}-{architecture}"
    if system == "windows":
        return [f"{stem}.zip"]
    return [f"{stem}.tar.gz", f"{stem}.zip"] if number >= _TAR_FROM else [f"{stem}.zip", f"{stem}.tar.gz"]


def unpack(archive: Path, name: str, folder: Path) -> None:
    try:
        (_unzip if name.endswith(".zip") else _untar)(archive, folder)
    except (BadArchive, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadArchive(f"{name} cannot be unpacked: {error}.") from None


def _untar(archive: Path, folder: Path) -> None:
    if not hasattr(tarfile, "data_filter"):
        raise VkwatchError("Unpacking a release safely needs Python 3.11.4 or later.")
    with tarfile.open(archive, "r:gz") as packed:
        size = 0
        for member in packed:
            size += member.size
            _check([member.name], size)
            packed.extract(member, folder, filter="data")


def _unzip(archive: Path, folder: Path) -> None:
    """Python's own unzipping would leave programs not executable, and libraries' links as small files."""
    with zipfile.ZipFile(archive) as packed:
        _check(packed.namelist(), sum(member.file_size for member in packed.infolist()))
        links = {}
        for member in packed.infolist():
            path = Path(packed.extract(member, folder))
            if stat.S_ISLNK(member.external_attr >> 16):
                links[path] = path.read_text(errors="replace")
            else:
                path.chmod(0o755)
    for path, target in links.items():  # last, so that nothing is written through one
        _check([target])
        path.unlink()
        path.symlink_to(target)


def _check(names: Iterable[str], size: int = 0) -> None:
    if size > LARGEST:
        raise BadArchive(f"it holds more than {format_bytes(LARGEST)}")
    for name in names:
        path = PureWindowsPath(name)  # which knows both kinds of slash, and drives
        if path.anchor or ".." in path.parts:
            raise BadArchive(f"{name} lies outside its folder")
