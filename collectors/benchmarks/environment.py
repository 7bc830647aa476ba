"""The environment of a measured process, and whether a build reads a policy's part of it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path

from ...analysis.memory.policies import why_unsupported
from ...data.model.hardware import Gpu
from ...data.model.runs import Policy
from ..backends.vulkan import ONE_SHADER_CACHE, SWITCH_PREFIX, VISIBLE_DEVICES
from ..builds.programs import is_script, variables_in
from ..builds.source import Binaries
from ..machine.system import LIBRARY_PATH_VARIABLE, find_program, library_name


def policy_variables_in_shell(policies: Iterable[Policy]) -> list[str]:
    """The inherited variables that would make one policy act as another."""
    owned = {pair for policy in policies for pair in policy.variables.items()}
    switches = {name for name in os.environ if name.startswith(SWITCH_PREFIX)}
    return sorted((switches | {name for name, value in owned if os.environ.get(name) == value}) - {VISIBLE_DEVICES})


def process_environment(
    inherited: Mapping[str, str], binaries: Binaries, policy: Policy, gpus: Sequence[Gpu], model: Path | None
) -> dict[str, str]:
    """`gpus` are the only ones that ggml may see; with none, it chooses."""
    # gdb's backtrace would land among the results.
    env = {"GGML_NO_BACKTRACE": "1", **ONE_SHADER_CACHE, **inherited}
    if gpus:
        env[VISIBLE_DEVICES] = ",".join(str(gpu.index) for gpu in gpus)
    env |= policy.variables
    # A conda environment's programs find their own libraries, and its others must not reach the system's driver.
    own = [folder for folder in binaries.libraries if not (folder.parent / "conda-meta").exists()]
    for name, folders in ((LIBRARY_PATH_VARIABLE, own), ("PATH", [binaries.folder] if binaries.folder else [])):
        if folders:
            env[name] = os.pathsep.join(filter(None, (*map(str, folders), env.get(name))))
    given = {
        "PWD": binaries.checkout,
        "VKWATCH_BIN": binaries.folder,
        "VKWATCH_LIBRARIES": os.pathsep.join(map(str, own)),  # macOS hides the loader's own variable from a script
        "VKWATCH_MODEL": model,
        "VKWATCH_COMMIT": binaries.build.commit,
    }
    return env | {name: str(value) for name, value in given.items() if value}


def why_ignored(policy: Policy, binaries: Binaries, program: str) -> str | None:
    """A sentence, if this build does not read the policy's ggml variables. Its binaries are searched for them."""
    wanted = [name for name in policy.variables if name.startswith(SWITCH_PREFIX)]
    if not wanted:
        return None
    if not (known := known_variables(binaries, program)):
        return why_unsupported(policy, binaries.build)
    unread = [name for name in wanted if name not in known]
    return f"{binaries.build.name} does not know {', '.join(unread)}." if unread else None


def known_variables(binaries: Binaries, program: str) -> set[str]:
    """The Vulkan backend's variables whose names are in this build's files."""
    libraries = [path for folder in binaries.libraries for path in folder.glob("*ggml*")]
    files = sorted({path.resolve() for path in libraries if library_name(path)})
    files = [path for path in files if "vulkan" in path.name] or files
    # A wrapper script may name any variable, and it says nothing about the program behind it.
    programs = (find_program(name, binaries.folder) for name in (program, "llama") if binaries.folder)
    return variables_in([*files, *filterfalse(is_script, filter(None, programs))], SWITCH_PREFIX)
