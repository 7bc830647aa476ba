"""Read how a checkout is configured from its CMake cache."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...data.errors import VkwatchError
from ..backends.vulkan import VULKAN

CACHE_FILE = "CMakeCache.txt"

_ENTRY = re.compile(r'^"?([^#/\s"][^:"]*)"?:([A-Z]+)=(.*?)\r?$', re.MULTILINE)
_OPTION = re.compile(r"^\s*option\(\s*(\w+)", re.MULTILINE)
_TRUE = re.compile(r"1|ON|YES|TRUE|Y", re.IGNORECASE)
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.IGNORECASE)


@dataclass(frozen=True)
class CMakeCache:
    folder: Path
    entries: dict[str, tuple[str, str]]  # a name's type and value

    @classmethod
    def read(cls, folder: Path) -> "CMakeCache":
        text = (folder / CACHE_FILE).read_text(encoding="utf-8", errors="replace")
        return cls(folder, {name: (kind, value) for name, kind, value in _ENTRY.findall(text)})

    def get(self, name: str) -> str:
        return self.entries.get(name, ("", ""))[1]

    def is_on(self, suffix: str) -> bool:
        """Whether an option whose name ends so is on. llama.cpp has renamed its LLAMA_ options to GGML_."""
        return any(name.endswith(suffix) and not _FALSE.fullmatch(self.get(name)) for name in self.entries)

    def options(self) -> dict[str, tuple[str, str]]:
        """What a user can set, less what would send output into their folders, or names a tool that is gone."""
        built_in = self.get("CMAKE_CACHEFILE_DIR") or str(self.folder)
        return {
            name: (kind, value)
            for name, (kind, value) in self.entries.items()
            if kind not in ("INTERNAL", "STATIC")
            and not value.endswith("NOTFOUND")
            and "_OUTPUT_" not in name
            and not Path(value).is_relative_to(built_in)
            and not (kind == "FILEPATH" and Path(value).is_absolute() and not Path(value).exists())
        }

    def known_to(self, scripts: str) -> "CMakeCache":
        """Without the options that another commit declared, and that the one with these scripts never reads."""
        words = set(re.findall(r"\w+", scripts))
        kept = {
            name: (kind, value)
            for name, (kind, value) in self.entries.items()
            if name in words or name.startswith("CMAKE_") or kind == "UNINITIALIZED"  # which only the user sets
        }
        return CMakeCache(self.folder, kept)

    def summary(self, defaults: "CMakeCache | None" = None) -> str:
        """Options that differ from the defaults, or else from being off, less paths and other build types' flags."""

        def meaning(value: str) -> str:
            return "" if _FALSE.fullmatch(value) else "ON" if _TRUE.fullmatch(value) else value

        unused = {"DEBUG", "RELEASE", "MINSIZEREL", "RELWITHDEBINFO"} - {self.get("CMAKE_BUILD_TYPE").upper()}
        return " ".join(
            f"{name}={value}"
            for name, (kind, value) in sorted(self.options().items())
            if kind not in ("PATH", "FILEPATH")
            and meaning(value) != meaning(defaults.get(name) if defaults else "")
            and not (name.startswith("CMAKE_") and name.rpartition("_")[2] in unused)
            and not name.endswith(("_COMPILER", "_LAUNCHER", "_LIB_NAMES"))
        )


def as_declared(options: dict[str, tuple[str, str]], source: Path) -> dict[str, tuple[str, str]]:
    """The options, also under the names that the commit in this folder has for them. Before b3236, GGML_ was LLAMA_."""
    scripts = [path for path in (source / "CMakeLists.txt", source / "ggml/CMakeLists.txt") if path.is_file()]
    declared = {name for path in scripts for name in _OPTION.findall(path.read_text("utf-8", "replace"))}
    renamed = {}
    for name, setting in options.items():
        prefix, _, rest = name.partition("_")
        twin = {"GGML": f"LLAMA_{rest}", "LLAMA": f"GGML_{rest}"}.get(prefix)
        if twin in declared and name not in declared and not rest.startswith("BUILD_"):
            renamed[twin] = setting
    if "LLAMA_BUILD_EXAMPLES" in declared and "LLAMA_BUILD_TOOLS" in options.keys() - declared:
        options = options | {"LLAMA_BUILD_EXAMPLES": options["LLAMA_BUILD_TOOLS"]}  # llama-bench was an example then
    return renamed | options


def find_cache(root: Path, named: Path | None = None) -> CMakeCache | None:
    """The build folder that is named, or the one in the checkout. Of several, the Vulkan one, then `build`."""
    if named:
        if not (named / CACHE_FILE).is_file():
            raise VkwatchError(f"{named} holds no {CACHE_FILE}. Configure it with cmake first.")
        return CMakeCache.read(named)
    folders = [path.parent for depth in range(3) for path in sorted(root.glob("*/" * depth + CACHE_FILE))]
    caches = [CMakeCache.read(folder) for folder in folders if not any(outer in folders for outer in folder.parents)]
    caches = [cache for cache in caches if cache.is_on(VULKAN.cmake_option)] or caches
    caches = [cache for cache in caches if cache.folder == root / "build"] or caches
    if len(caches) > 1:
        names = ", ".join(str(cache.folder.relative_to(root)) for cache in caches)
        raise VkwatchError(f"{root} is configured in several ways ({names}). Choose one with --build-dir.")
    return caches[0] if caches else None
