"""Why a process failed, from its log and exit status, in words that are the same wherever that fault happens."""

import re

from ...data.model.runs import Failure, FailureKind
from ...data.privacy import scrub
from ..backends import any_backend
from ..backends.log import without_colour
from .system import signal_name

LOG_LINES = 60
LINE_LENGTH = 500
_PLACE = r"(?::\d+){1,2}|\(\d+(?:,\d+)?\)"  # in a source file, as GCC and as MSVC write it
COMPILE_ERROR = re.compile(rf"(?<![^\s/\\])[^\s/\\]+(?:{_PLACE}) ?: (?:fatal )?error(?: C\d+)?: .*")

_SOURCE = r"(?<![\w.-])([\w.-]{1,80}\.(?:c|cc|cpp|cu|cuh|h|hpp|m|mm)):\d+: "
# ggml falls back to ordinary memory after these, and carries on.
_HARMLESS = re.compile(r"pinned memory|retrying without", re.IGNORECASE)
_DEVICE_LOST = any_backend(lambda backend: backend.device_lost)
_TOO_LARGE = any_backend(lambda backend: backend.buffer_too_large)
_NO_HOST_MEMORY = any_backend(lambda backend: backend.out_of_host_memory) + "|std::bad_alloc"
_NO_DEVICE_MEMORY = any_backend(lambda backend: backend.out_of_device_memory)
_NO_BUFFER = r"(?:failed|unable) to allocate \w+ buffer"
_BACKEND_ERROR = any_backend(lambda backend: backend.other_error)
_ABORT_FRAME = r"\bggml_(?:abort|print_backtrace)(?: \(|\+0x| \+ \d)"  # in a backtrace, whatever the shell's language
_ZSH = r"(?:zsh: |\[\d+\] +(?:[-+] +)?\d+ )"
_SIGNALS = {
    "SIGSEGV": rf"Segmentation fault|{_ZSH}segmentation fault|(?:signal|with) SIGSEGV|(?i:access violation|0xc0000005)",
    "SIGILL": rf"Illegal instruction|{_ZSH}illegal hardware instruction|(?:signal|with) SIGILL",
    "SIGBUS": rf"Bus error|{_ZSH}bus error|(?:signal|with) SIGBUS",
    "SIGFPE": rf"Floating point exception|{_ZSH}floating point exception|(?:signal|with) SIGFPE",
    "SIGABRT": rf"^Aborted\b|\d Aborted\b|Aborted +\(core dumped\)|Abort trap|{_ZSH}(?:abort|IOT instruction)"
    rf"|(?:signal|with) SIGABRT|{_ABORT_FRAME}",
    "SIGKILL": rf"^Killed\b|\d+ Killed\b|{_ZSH}killed",
}
# A shell's word for a signal is in the user's language. These are the commoner translations of "core dumped".
_CORE_DUMPED = (
    r"\((?:core dumped|Speicherabzug geschrieben|`core' generado|core dump creato|imagem do núcleo gravada"
    r"|zrzut pamięci|образ памяти сброшен на диск|核心已转储|コアダンプ)\)"
)
_HEAP_DAMAGED = r"^(?:double free or corruption|corrupted (?:size|double-linked)|(?:free|malloc)\(\): \w)"

# The first rule that matches wins: a cause comes before the abort or the segmentation fault that follows it.
_RULES: list[tuple[FailureKind, str, str]] = [
    ("device_lost", _DEVICE_LOST, "device lost"),
    ("out_of_memory", _TOO_LARGE, "buffer over the device's size limit"),
    ("out_of_memory", _NO_HOST_MEMORY, "out of host memory"),
    ("out_of_memory", f"{_NO_DEVICE_MEMORY}|{_NO_BUFFER}", "out of device memory"),
    ("assert", _SOURCE + r"GGML_ASSERT\((.*)\) failed", r"\1: GGML_ASSERT(\2)"),
    ("assert", r"GGML_ASSERT: .*?" + _SOURCE + r"(.*\S)", r"\1: GGML_ASSERT(\2)"),
    ("assert", r"GGML_ASSERT\((.*)\) failed", r"GGML_ASSERT(\1)"),
    ("assert", _SOURCE + r".*Assertion [`'](.*)' failed", r"\1: assert(\2)"),
    ("crash", _BACKEND_ERROR, r"\g<0>"),
    ("assert", _SOURCE + r"((?:CUDA|ROCm|HIP|MUSA) error)$", r"\1: \2"),
    ("assert", _SOURCE + r"(fatal error)(?!:)", r"\1: \2"),
    ("crash", r"what\(\): +(.*\S)", r"uncaught exception: \1"),
    ("crash", r"terminate called after throwing an instance of '([^']*)'", r"uncaught \1"),
    *(("crash", pattern, name) for name, pattern in _SIGNALS.items()),
    ("crash", _HEAP_DAMAGED, "SIGABRT"),
    ("crash", r"\bSYCL error\b", "SYCL error"),
    ("crash", _CORE_DUMPED, "core dumped"),
    ("error", r"error: (failed to (?:load model|create context|run \w+|decode))", r"\1"),
    ("error", r"error: (invalid (?:device|parameter for argument): \S+)", r"\1"),
]
# The rules are slow, so they read only the few lines that have a backend's message or a word that a rule needs.
_SUSPECT_LINE = re.compile(
    r"rror|ail|ASSERT|allo|what\(|terminate|SIG|fault|Illegal|xception|Abort|Killed|iolation|0000005"
    rf"|abort|backtrace|[Ee]xit|{_ZSH}|{_CORE_DUMPED}|{_HEAP_DAMAGED}"
    f"|{_DEVICE_LOST}|{_TOO_LARGE}|{_NO_HOST_MEMORY}|{_NO_DEVICE_MEMORY}|{_BACKEND_ERROR}"
)
_ABORT_MESSAGE = re.compile(r"^\S*" + _SOURCE + r"(.*\S)", re.MULTILINE)
# Any status that a wrapper calls a failure; otherwise only a crash's, since a script's own status may mean anything.
_WRAPPED_EXIT = re.compile(
    r"\bfailed \(exit (-?\d{1,10})\)"
    r"|(?i:\bexit(?:ed)?(?: with)?[ _]?(?:code|status)?)[:=]? *(13[245679]|-10737\d{5}|32212\d{5})\b"
)


def find_failure(log: str, returncode: int | None = None) -> Failure | None:
    """The failure that a log shows. An exit status of 0 means that there is none, and any other that there is one."""
    if returncode == 0:
        return None
    suspect = "\n".join(line for line in _without_harmless(_lines(log)) if _SUSPECT_LINE.search(line))
    for kind, pattern, signature in _RULES:
        if match := re.search(pattern, suspect, re.MULTILINE):
            found = match.expand(signature)
            if found == "SIGABRT":
                return _aborted(log)
            return make_failure(kind, found if kind == "assert" else _without_particulars(found), log, match[0])
    if returncode is None and (wrapped := _WRAPPED_EXIT.search(suspect)):
        returncode = int(wrapped[1] or wrapped[2])
    if returncode is None:
        return None
    status = f"exit status {returncode}" if returncode else "failed with no message"  # a wrapper can lose the status
    signature = signal_name(returncode) or status
    return _aborted(log) if signature == "SIGABRT" else make_failure("crash", signature, log)


def make_failure(kind: FailureKind, signature: str, log: str = "", evidence: str = "") -> Failure:
    """A failure with the end of its log, and with the line that holds `evidence` if a long backtrace came after it."""
    lines = _lines(log)
    tail = lines[-LOG_LINES:]
    if evidence and not any(evidence in line for line in tail):
        tail = [*[line for line in lines if evidence in line][:1], "...", *tail]
    kept = "\n".join(scrub(line)[:LINE_LENGTH] for line in tail)
    return Failure(kind=kind, signature=scrub(signature)[:LINE_LENGTH], log=kept)


def timeout_failure(log: str) -> Failure:
    return make_failure("timeout", "timed out", log)


def cpu_fallback(log: str) -> Failure:
    return make_failure("cpu_fallback", "no GPU was used", log)


def build_failure(log: str, otherwise: str) -> Failure:
    """A failed build, known by its first error without the line number."""
    cause = COMPILE_ERROR.search(log) or re.search(r"undefined reference.*|CMake Error.*|^.*\b[Ee]rror\b.*", log, re.M)
    return make_failure("build", re.sub(_PLACE, "", cause[0]) if cause else otherwise, log)


def _aborted(log: str) -> Failure:
    """GGML_ABORT prints FILE:LINE: and any message, which means something only if the process then aborted."""
    if messages := list(_ABORT_MESSAGE.finditer("\n".join(_lines(log)[-10 * LOG_LINES :]))):
        return make_failure("assert", _without_particulars(messages[-1].expand(r"\1: \2")), log, messages[-1][0])
    return make_failure("crash", "SIGABRT", log)


def _lines(log: str) -> list[str]:
    return [without_colour(line[: 2 * LINE_LENGTH]).rstrip() for line in log.splitlines() if line.strip()]


def _without_harmless(lines: list[str]) -> list[str]:
    kept: list[str] = []
    for line in lines:
        if _HARMLESS.search(line):
            # The allocator reports the same failed allocation just before.
            while kept and re.search(f"{_NO_HOST_MEMORY}|{_NO_DEVICE_MEMORY}|{_NO_BUFFER}", kept[-1]):
                kept.pop()
        else:
            kept.append(line)
    return kept


def _without_particulars(message: str) -> str:
    without_paths = re.sub(r"(?:[A-Z]:|~)?[/\\][\w./\\-]+", "PATH", message)
    return re.sub(r"\b0x[0-9a-fA-F]+\b|\b\d+(?:\.\d+)?\b", "N", without_paths)
