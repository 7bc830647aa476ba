"""The words that people put on a column or above a table, and the builds, policies and hardware that they name."""

import re
from collections.abc import Mapping

from ...analysis.memory.policies import POLICIES
from ...analysis.memory.switches import VARIABLES, is_diagnostic, is_switch
from ...data.model.runs import Build, Policy
from ...data.privacy import scrub
from ..backends import BACKENDS
from ..backends.perf_logger import VARIABLE as PERF_LOGGER
from ..backends.vulkan import SWITCH_PREFIX

_BASELINE = r"before|master|main|mainline|upstream|baseline|base|default|vanilla|stock|original|unpatched|actual code"
_BY_AGE = r"after|old|new|good|bad|current|previous|latest"
_PATCHED = r"patch|patched|pr|pull request|branch|fix|fixed|revert|reverted|fork|modified"
_WORD = re.compile(rf"(?<![\w/.-])(?:{_BASELINE}|{_BY_AGE}|{_PATCHED})(?![\w/=]|\.\w)", re.IGNORECASE)
_NEGATED = re.compile(r"\b(?:without|w/o|no|not|unset|before)\b", re.IGNORECASE)
_BUILD = re.compile(
    r"(?<![\w.-])(?:b(\d{3,6})|(?i:build|^(?:llama\.cpp )?version):? #?(\d{4,6})"
    r"|((?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}))(?![\w-]|\.\w)"
)
_ASSIGNMENT = re.compile(rf"\b({SWITCH_PREFIX}[A-Z0-9_]{{1,60}}) ?= ?[\"']?([\w.,-]{{0,40}})")
_SWITCHES = set(filter(is_switch, VARIABLES))  # only mainline's: a patch may read the value of a variable of its own

_GPU = re.compile(
    r"(?i)(?<![\w.])(?:(?:RTX|GTX) ?(?:PRO )?A?\d{3,4}(?: ?Ti)?(?: ?Super)?(?: (?:Ada|Laptop|Mobile))?"
    r"|Radeon (?:Pro )?(?:VII|[WV]X? ?\d{3,4})|(?:Quadro|Tesla) [A-Z]?\d{1,4}|Titan (?:Xp?|V|RTX)|NVIDIA [LT]\d{1,2}S?"
    r"|Apple M[1-5](?! (?:Pro|Max|Ultra))|U?HD Graphics \d{3,4}|(?:MTT|Moore Threads) S\d+|BC-250|GB10|DGX Spark"
    r"|RX ?\d{3,4}(?: ?(?:XTX|XT|GRE|M))?"
    r"|[5-9]\d[05]0 ?(?:XTX|XT|GRE)|Arc (?:Pro )?[AB]?\d{2,3}[VT]?"
    r"|(?-i:[AB][357][578]0|[AHV]100|H200|P40|[678][0-9]0M)"
    r"|80[456]0S|MI ?\d{2,3}X?|[RW](?:9700|7900|7800)|Vega ?\d{1,2}|Iris Xe|UHD \d{3}|Adreno \d{3}|Mali-G\d+"
    r"|M[1-5] (?:Pro|Max|Ultra)|Strix Halo|Steam Deck"
    r"|(?<![b#])(?<!build )[2-5]0[6-9]0(?: ?Ti| ?Super|(?=\W*$)))(?![\w]|\.\d)"
)
_DRIVER = re.compile(r"(?i)(?<![a-z\d])(?:RADV|AMDVLK|NVK|ANV|MoltenVK)(?![a-z\d])")
_BACKENDS = {name.lower(): name for name in (*(backend.name for backend in BACKENDS), "HIP", "OpenCL")}
_BACKEND = re.compile(rf"(?ai)(?<![a-z])({'|'.join(_BACKENDS)})(?![a-z])")
_BACKEND_AND_MORE = re.compile(_BACKEND.pattern + r"(?:(?:[ _(/-]+|(?=\d))([^,]+?)\)?)?")
_TOOLKIT = re.compile(r"(?ai)(?<![a-z])(rocm|cuda)[ _-]?(\d{1,2}(?:[._]\d{1,2}(?![\da-z])){0,2})(?![\da-z])")


def tidy_label(text: str) -> str | None:
    """Without the markup and punctuation around it. `Before` is `before`, so that it is easy to type."""
    label = " ".join(re.sub(r"[*`]|\(\s*\)|\[\s*\]", " ", scrub(text)).split()).strip("#=_-–—:;,.<>| ")
    if re.fullmatch(r"\([^()]*\)|\[[^][]*\]", label):
        label = label[1:-1].strip()
    return (label.lower() if label.isalpha() and len(label) > 2 and _WORD.fullmatch(label) else label[:80]) or None


def is_label(text: str) -> bool:
    """Whether these words plainly say which build or policy was measured."""
    return bool(_WORD.search(text) or _BUILD.search(text) or named_policy(text))


def is_baseline(label: str) -> bool:
    return re.search(rf"\b(?:{_BASELINE}|without|w/o)\b", label, re.IGNORECASE) is not None


def is_patched(label: str) -> bool:
    """Whether the code was changed, whatever build it reports."""
    return re.search(rf"\b(?:{_PATCHED})\b", label, re.IGNORECASE) is not None and not is_baseline(label)


def named_build(text: str) -> Build | None:
    """The one release or commit that a text names."""
    found = _BUILD.findall(text)
    numbers = {int(tag or number) for tag, number, _ in found if tag or number}
    commits = {commit for _, _, commit in found if commit}
    if len(numbers) > 1 or len(commits) > 1 or not (numbers or commits):
        return None
    return Build(commit=next(iter(commits), None), number=next(iter(numbers), None))


def named_policy(label: str, known: Mapping[str, Policy] = POLICIES) -> Policy | None:
    """The policy that a label names, by its name or by its variable."""
    words = "_" + "_".join(re.findall(r"[A-Z0-9]+", label.upper())) + "_"
    variables = assigned_variables(label)
    named = []
    for policy in known.values():
        spellings = [re.sub(r"\W", "_", policy.name.upper())]
        if len(policy.variables) == 1:
            spellings += [name.removeprefix(SWITCH_PREFIX) for name in policy.variables if name in _SWITCHES]
        if policy.variables and any(f"_{spelling}_" in words for spelling in spellings):
            named.append(policy)
    if (variables or named) and _NEGATED.search(label):
        return POLICIES["default"]
    return policy_of(variables, known) if variables else named[0] if len(named) == 1 else None


def named_gpu(text: str) -> str | None:
    """The one GPU that a text names."""
    names = {name.lower().replace(" ", ""): name for name in _GPU.findall(text)}
    return next(iter(names.values())) if len(names) == 1 else None


def named_driver(text: str) -> str | None:
    """The one Vulkan driver that a text names."""
    names = {name.upper().replace("MOLTEN", "Molten") for name in _DRIVER.findall(text)}
    return names.pop() if len(names) == 1 else None


def named_toolkit(path: str) -> str | None:
    """The one version of ROCm or CUDA that a path names, which is to those backends what a driver is to Vulkan."""
    names = {f"{_BACKENDS[name.lower()]} {version.replace('_', '.')}" for name, version in _TOOLKIT.findall(path)}
    return names.pop() if len(names) == 1 else None


def names_hardware(text: str) -> bool:
    """Whether these words name a GPU, a driver or a backend."""
    return bool(_GPU.search(text) or _DRIVER.search(text) or _BACKEND.search(text))


def only_driver(label: str) -> str | None:
    """The driver of a label that says nothing else."""
    rest = _DRIVER.sub("", label).lower().strip(" ()-_")
    return named_driver(label) if rest in ("", "vulkan", "driver", "mesa") else None


def backend_and_driver(backend: str | None) -> tuple[str | None, str | None]:
    """Scripts write "Vulkan RADV" or "ROCm 7.12" where llama-bench has the backend alone."""
    if parts := _BACKEND_AND_MORE.fullmatch(backend or ""):
        return _BACKENDS[parts[1].lower()], parts[2] and (only_driver(parts[2]) or backend)
    return backend, None


def assigned_variables(text: str, with_logger: bool = False) -> dict[str, str]:
    """A switch is on whatever it is set to, so it is always written as 1."""
    found = _ASSIGNMENT.findall(text) if SWITCH_PREFIX in text else []
    kept = (pair for pair in found if not is_diagnostic(pair[0]) or (with_logger and pair[0] == PERF_LOGGER))
    return {name: "1" if name in _SWITCHES else value for name, value in kept}


def policy_of(variables: Mapping[str, str], known: Mapping[str, Policy]) -> Policy:
    spelled = " ".join(f"{name}={value}" for name, value in sorted(variables.items()))[:500]
    return next((p for p in known.values() if p.variables == variables), None) or Policy(spelled, dict(variables))
