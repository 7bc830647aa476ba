"""Ways to build a checked-out commit. All of them come from the user: vkwatch has none of its own."""

import logging
import os
import re
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import git

from ...data.errors import VkwatchError
from ...data.model.record import digest
from ..backends.vulkan import VULKAN
from ..machine.failures import COMPILE_ERROR
from ..machine.process import Command, Finished, run_process
from ..machine.system import find_program, usable_cores, usable_memory_bytes
from ..machine.toolchain import logged_toolchain
from .cmake import CACHE_FILE, CMakeCache, as_declared, find_cache
from .settings import BuildSettings
from .shaders.launcher import caching_glslc, compiler_variables
from .source import Origin

_USER_PRESETS = "CMakeUserPresets.json"
_CMAKE_SCRIPTS = ("*CMakeLists.txt", "*.cmake", "CMakePresets.json")
_BUILD_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", *VULKAN.build_variables)
_BYTES_A_JOB = 2**30
_CORES_A_BUILD, _BYTES_A_BUILD = 5, 8 * 2**30  # about what a build of ggml keeps busy, on average
# After this, Ninja and make would still wait for their other jobs, and ggml-vulkan.cpp alone takes a minute.
_JOB_FAILED = re.compile(r"^(FAILED: |g?make(\[\d+\])?: \*\*\* )", re.MULTILINE)


@dataclass
class Recipe(ABC):
    root: Path  # of the user's checkout
    settings: BuildSettings
    build_folder = Path("build")  # inside the tree

    @cached_property
    def id(self) -> str:
        """Differs wherever one commit could come out differently, as it can after a compiler's update."""
        return digest([self._cache_key(), [_version(tool) for tool in self._tools()]])

    @property
    def at_once(self) -> int:
        """How many commits may be built side by side. A user's own command may write outside its tree."""
        return self.settings.at_once or 1

    @property
    def _jobs(self) -> int:
        return self.settings.jobs or max(1, min(usable_cores(), usable_memory_bytes() // _BYTES_A_JOB))

    @abstractmethod
    def build(self, tree: Path, target: str | None) -> Finished:
        """The step that failed, or the last."""

    def facts(self, tree: Path) -> dict[str, str]:
        """The options and the tools of the build that just ended."""
        if not (tree / self.build_folder / CACHE_FILE).exists():
            return {}
        built = CMakeCache.read(tree / self.build_folder)
        tools = {"compiler": built.get("CMAKE_CXX_COMPILER") or built.get("CMAKE_C_COMPILER")}
        tools |= {name: built.get(entry) for name, entry in VULKAN.build_tools.items()}
        facts = {"build options": self._options_summary()}
        facts |= {name: _version(tool).partition("\n")[0] for name, tool in tools.items()}
        gpu_compilers = "\n".join(_version(built.get(f"CMAKE_{language}_COMPILER")) for language in ("CUDA", "HIP"))
        return {name: value for name, value in facts.items() if value} | logged_toolchain(gpu_compilers)

    def _cache_key(self) -> object:
        return self._options_summary()

    def _options_summary(self) -> str:
        """The user's options. Not the finished build's: a default that a commit changes is code, not environment."""
        return " ".join(f"{name}={os.environ[name]}" for name in _BUILD_VARIABLES if name in os.environ) or "none"

    def _tools(self) -> list[str]:
        return [os.environ.get("CC", "cc"), os.environ.get("CXX", "c++"), *VULKAN.build_tools]

    def _run(
        self,
        command: Command,
        tree: Path,
        variables: dict[str, str] | None = None,
        doomed_by: re.Pattern[str] | None = None,
    ) -> Finished:
        defaults = {"VKWATCH_REPO": str(self.root), "CMAKE_BUILD_PARALLEL_LEVEL": str(self._jobs), **(variables or {})}
        # With these, ccache leaves the tree's own path out of its keys, so all trees share what any has compiled.
        env = {**defaults, **os.environ, "PWD": str(tree), "CCACHE_BASEDIR": str(tree), "CCACHE_NOHASHDIR": "1"}
        return run_process(
            command, env=env, cwd=tree, timeout=self.settings.timeout, on_wait=_say_still_building, doomed_by=doomed_by
        )


@dataclass
class OwnCommand(Recipe):
    command: str

    def build(self, tree: Path, target: str | None) -> Finished:
        unfinished = tree / ".git/vkwatch-building"
        if unfinished.exists():  # make would trust the half-written files of a build that was killed
            git.Git(tree).clean("-fdxq")
        unfinished.touch()
        finished = self._run(self.command, tree)
        if not finished.timed_out:
            unfinished.unlink()
        return finished

    def facts(self, tree: Path) -> dict[str, str]:
        return super().facts(tree) | {"build command": self.command}

    def _cache_key(self) -> object:
        return self.command, super()._cache_key()


class CMake(Recipe):
    @property
    def at_once(self) -> int:
        cores = min(usable_cores(), self._jobs)  # a user who allows few jobs wants the other cores left alone
        return self.settings.at_once or max(1, min(cores // _CORES_A_BUILD, usable_memory_bytes() // _BYTES_A_BUILD))

    def build(self, tree: Path, target: str | None) -> Finished:
        if not find_program("cmake"):
            raise VkwatchError("cmake is not on the PATH. Install it, or give a --build-command.")
        folder = tree / self.build_folder
        incremental = folder.exists()
        finished = self._configure_and_build(tree, folder, target)
        if incremental and not (finished.ok or finished.timed_out or COMPILE_ERROR.search(finished.log)):
            shutil.rmtree(folder)  # the fault may lie in what another commit left behind
            return self._configure_and_build(tree, folder, target)
        return finished

    @abstractmethod
    def _configure_arguments(self, tree: Path) -> list[str]: ...

    def _configure_and_build(self, tree: Path, folder: Path, target: str | None) -> Finished:
        # CMake keeps the first default that it saw, which would hide a commit that changes one.
        scripts = digest(git.Git(tree).ls_files("--stage", *_CMAKE_SCRIPTS))
        stamp = folder / f"vkwatch-{scripts}.stamp"
        if not stamp.exists():
            for outdated in (folder / CACHE_FILE, *folder.glob("vkwatch-*.stamp")):
                outdated.unlink(missing_ok=True)
        # ggml looks for its backends in GGML_BACKEND_DIR first, where it would find the installed ones.
        arguments = [*self._configure_arguments(tree), "-DGGML_BACKEND_DIR="]
        wants_ccache = find_program("ccache") and not any(re.search("CCACHE|_LAUNCHER", word) for word in arguments)
        launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX") if wants_ccache}
        launchers |= compiler_variables(tree / ".git")
        configured = self._run(["cmake", "--no-warn-unused-cli", *arguments, "-B", folder], tree, launchers)
        if not configured.ok:
            return configured
        stamp.touch()
        config = CMakeCache.read(folder).get("CMAKE_BUILD_TYPE") or "Release"
        targets = ["--target", target] if target else []
        return self._run(["cmake", "--build", folder, "--config", config, *targets], tree, launchers, _JOB_FAILED)


class AsConfigured(CMake):
    def __init__(self, root: Path, settings: BuildSettings, configured: CMakeCache) -> None:
        super().__init__(root, settings)
        self.configured = configured
        if root in configured.folder.parents:  # so that a command finds ./build/bin where it always does
            self.build_folder = configured.folder.relative_to(root)

    def unusual_options(self, tree: Path) -> str | None:
        """Found by configuring a fresh checkout with no options.

        That may fail for want of something that the user turned off, such as curl, but CMake still saves the defaults.
        """
        folder = tree / ".git/defaults"
        if find_program("cmake"):
            self._run(["cmake", *self._source_and_generator(tree), "-B", folder], tree)
        if not (folder / CACHE_FILE).exists():
            return None
        scripts = git.Git(tree).grep("-h", "", "--", *_CMAKE_SCRIPTS, with_exceptions=False)
        return self.configured.known_to(scripts).summary(defaults=CMakeCache.read(folder))

    def _source(self, tree: Path) -> Path:
        home = Path(self.configured.get("CMAKE_HOME_DIRECTORY"))
        return tree / home.relative_to(self.root) if home.is_relative_to(self.root) else tree

    def _source_and_generator(self, tree: Path) -> list[str]:
        arguments = ["-S", str(self._source(tree))]
        for flag, name in (("-G", ""), ("-A", "_PLATFORM"), ("-T", "_TOOLSET")):
            if value := self.configured.get(f"CMAKE_GENERATOR{name}"):
                arguments += [flag, value]
        return arguments

    def _configure_arguments(self, tree: Path) -> list[str]:
        arguments = self._source_and_generator(tree)
        for name, (kind, value) in as_declared(self.configured.options(), self._source(tree)).items():
            # A file that the commit holds is read from the commit, and any other from where it is.
            if Path(value).is_relative_to(self.root) and (own := tree / Path(value).relative_to(self.root)).exists():
                value = str(own)
            elif name == VULKAN.build_tools["glslc"]:
                value = caching_glslc(value, tree / ".git")
            arguments.append(f"-D{name}={value}" if kind == "UNINITIALIZED" else f"-D{name}:{kind}={value}")
        return arguments

    def _cache_key(self) -> object:
        return self.configured.options(), self.configured.get("CMAKE_GENERATOR")

    def _options_summary(self) -> str:
        return self.configured.summary()

    def _tools(self) -> list[str]:
        names = [name for name in self.configured.options() if name.endswith("_COMPILER")]
        return [self.configured.get(name) for name in (*names, *VULKAN.build_tools.values())]


class Preset(CMake):
    def __init__(self, root: Path, settings: BuildSettings, name: str) -> None:
        super().__init__(root, settings)
        self.name = name
        self.own_presets = (root / _USER_PRESETS).read_bytes() if (root / _USER_PRESETS).exists() else None

    def _configure_arguments(self, tree: Path) -> list[str]:
        if self.own_presets:
            (tree / _USER_PRESETS).write_bytes(self.own_presets)
        return [f"--preset={self.name}"]

    def _options_summary(self) -> str:
        own = f" {_USER_PRESETS}={digest(self.own_presets)[:8]}" if self.own_presets else ""
        return f"preset={self.name}{own} {super()._options_summary()}".removesuffix(" none")


def choose_recipe(root: Path, origin: Origin, settings: BuildSettings) -> Recipe | None:
    """The command line comes first, then vkwatch.toml, then the checkout's CMake cache. None means no build."""
    asked = (origin.build_command, origin.preset, origin.build_dir)
    command, preset, folder = asked if any(asked) else (settings.command, settings.preset, settings.dir)
    if sum(map(bool, (origin.no_build and any(asked), command, preset, folder))) > 1:
        raise VkwatchError("Choose one way to build: a build command, a preset, a build folder, or --no-build.")
    if origin.no_build:
        return None
    if command:
        return OwnCommand(root, settings, command)
    if preset:
        return Preset(root, settings, preset)
    configured = find_cache(root, root / folder if folder else None)
    return AsConfigured(root, settings, configured) if configured else None


def _say_still_building(seconds: float, last_line: str) -> None:
    logging.getLogger(__name__).warning("  Still building after %.0f s: %s", seconds, last_line[:100] or "no output")


@cache
def _version(tool: str) -> str:
    return run_process([tool, "--version"], timeout=30).stdout if tool and find_program(tool) else ""
