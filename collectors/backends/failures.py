"""Tell from a log what went wrong, in words that are the same wherever that fault happens."""

import re
import signal

from ...data.model.runs import Failure, FailureKind
from ...data.privacy import scrub
from .log import without_colour

LOG_LINES = 60
LINE_LENGTH = 500
COMPILE_ERROR = re.compile(r"(?<![^\s/\\])[^\s/\\]+(?::\d+){1,2}: (?:fatal )?error: .*")

_SOURCE = r"(?<![\w.-])([\w.-]{1,80}\.(?:c|cc|cpp|cu|cuh|h|hpp|m|mm)):\d+: "
# ggml falls back to ordinary memory after these, and carries on.
_HARMLESS = re.compile(r"pinned memory|retrying without", re.IGNORECASE)
_OUT_OF_MEMORY = (
    r"ErrorOutOf(?:Device|Host)Memory|VK_ERROR_OUT_OF_(?:DEVICE|HOST)_MEMORY|(?:cuda|hip)Malloc failed: out of memory"
    r"|(?:CUDA|ROCm) error: out of memory|std::bad_alloc|Insufficient Memory"
)
_ALLOCATION_FAILED = (
    r"Device memory allocation of size \d+ failed|failed to allocate \w+ buffer|unable to allocate \w+ buffer"
)
_DEVICE_LOST = (
    r"DeviceLostError|ErrorDeviceLost|VK_ERROR_DEVICE_LOST|device lost on|context is lost|GPU Hang\b|fallen off the bus"
)
_SIGNALS = {
    "SIGSEGV": r"Segmentation fault|(?:signal|with) SIGSEGV|(?i:access violation|0xc0000005)",
    "SIGILL": r"Illegal instruction|(?:signal|with) SIGILL",
    "SIGBUS": r"Bus error|(?:signal|with) SIGBUS",
    "SIGFPE": r"Floating point exception|(?:signal|with) SIGFPE",
    "SIGABRT": r"^Aborted\b|Aborted +\(core dumped\)|Abort trap|(?:signal|with) SIGABRT",
    "SIGKILL": r"^Killed\b|\d+ Killed\b",
}

# The first rule that matches wins: a cause comes before the abort or the segmentation fault that follows it.
_RULES: list[tuple[FailureKind, str, str]] = [
    ("device_lost", _DEVICE_LOST, "device lost"),
    ("out_of_memory", r"exceeds device (?:buffer size|memory allocation) limit", "buffer over the device's size limit"),
    ("out_of_memory", r"ErrorOutOfHostMemory|OUT_OF_HOST_MEMORY|std::bad_alloc", "out of host memory"),
    ("out_of_memory", f"{_OUT_OF_MEMORY}|{_ALLOCATION_FAILED}", "out of device memory"),
    ("assert", _SOURCE + r"GGML_ASSERT\((.*)\) failed", r"\1: GGML_ASSERT(\2)"),
    ("assert", r"GGML_ASSERT: .*?" + _SOURCE + r"(.*\S)", r"\1: GGML_ASSERT(\2)"),
    ("assert", r"GGML_ASSERT\((.*)\) failed", r"GGML_ASSERT(\1)"),
    ("assert", _SOURCE + r".*Assertion [`'](.*)' failed", r"\1: assert(\2)"),
    ("crash", r"((?:CUDA|ROCm|HIP) error: .*\S)", r"\1"),
    ("assert", _SOURCE + r"(fatal error)(?!:)", r"\1: \2"),
    ("crash", r"what\(\): +(.*\S)", r"uncaught exception: \1"),
    ("crash", r"terminate called after throwing an instance of '([^']*)'", r"uncaught \1"),
    *(("crash", pattern, name) for name, pattern in _SIGNALS.items()),
    ("error", r"error: (failed to (?:load model|create context|run \w+|decode))", r"\1"),
    ("error", r"error: (invalid (?:device|parameter for argument): \S+)", r"\1"),
]
_COMPILED: list[tuple[FailureKind, re.Pattern[str], str]] = [
    (kind, re.compile(pattern, re.MULTILINE), signature) for kind, pattern, signature in _RULES
]
# Every rule needs one of these words, so the rules read only the few lines that have one.
_TELLING = re.compile(r"rror|RROR|ail|ASSERT|lost|Hang|allo|Insuff|what\(|terminate|SIG|fault|Illegal|xception|Abort|Killed|iolation|0000005")  # fmt: skip  # noqa: E501
_ABORT_MESSAGE = re.compile(r"^\S*" + _SOURCE + r"(.*\S)", re.MULTILINE)
_WRAPPED_EXIT = re.compile(r"\bfailed \(exit (\d{1,3})\)")


def find_failure(log: str, returncode: int | None = None) -> Failure | None:
    """The failure that a log shows. Pass the exit status where it is known: 0 clears the log, others cannot pass."""
    if returncode == 0:
        return None
    lines = _lines(log)
    telling = "\n".join(line for line in _without_harmless(lines) if _TELLING.search(line))
    for kind, pattern, signature in _COMPILED:
        if match := pattern.search(telling):
            found = match.expand(signature)
            if found == "SIGABRT":
                return _aborted(lines)
            return _failure(kind, found if kind == "assert" else _without_particulars(found), lines, match[0])
    if returncode is None and (wrapped := _WRAPPED_EXIT.search(telling)):
        returncode = int(wrapped[1])
    if returncode is None:
        return None
    number = -returncode if returncode < 0 else returncode - 128  # a shell reports signal N as 128 + N
    if number == signal.SIGABRT:
        return _aborted(lines)
    if number in signal.valid_signals() and number < 32:
        return _failure("crash", signal.Signals(number).name, lines)
    return _failure("crash", f"exit status {returncode}" if returncode else "failed with no message", lines)


def make_failure(kind: FailureKind, signature: str, log: str = "") -> Failure:
    """A failure that the caller recognised itself, such as a failed check."""
    return _failure(kind, signature, _lines(log))


def timeout_failure(log: str) -> Failure:
    return make_failure("timeout", "timed out", log)


def cpu_fallback(log: str) -> Failure:
    return make_failure("cpu_fallback", "no GPU was used", log)


def build_failure(log: str, otherwise: str) -> Failure:
    """A failed build, known by its first error without the line number."""
    cause = COMPILE_ERROR.search(log) or re.search(r"undefined reference.*|CMake Error.*|^.*\b[Ee]rror\b.*", log, re.M)
    return make_failure("build", re.sub(r"(:\d+)+", "", cause[0]) if cause else otherwise, log)


def _aborted(lines: list[str]) -> Failure:
    """GGML_ABORT prints FILE:LINE: and any message, which means something only if the process then aborted."""
    if messages := list(_ABORT_MESSAGE.finditer("\n".join(lines[-10 * LOG_LINES :]))):
        return _failure("assert", _without_particulars(messages[-1].expand(r"\1: \2")), lines, messages[-1][0])
    return _failure("crash", "SIGABRT", lines)


def _lines(log: str) -> list[str]:
    return [without_colour(line[: 2 * LINE_LENGTH]).rstrip() for line in log.splitlines() if line.strip()]


def _without_harmless(lines: list[str]) -> list[str]:
    kept: list[str] = []
    for line in lines:
        if _HARMLESS.search(line):
            # The allocator reports the same failed allocation just before.
            while kept and re.search(f"{_OUT_OF_MEMORY}|{_ALLOCATION_FAILED}", kept[-1]):
                kept.pop()
        else:
            kept.append(line)
    return kept


def _without_particulars(message: str) -> str:
    return re.sub(
        r"\b0x[0-9a-fA-F]+\b|\b\d+(?:\.\d+)?\b", "N", re.sub(r"(?:[A-Z]:|~)?[/\\][\w./\\-]+", "PATH", message)
    )


def _failure(kind: FailureKind, signature: str, lines: list[str], evidence: str = "") -> Failure:
    tail = lines[-LOG_LINES:]
    if evidence and not any(evidence in line for line in tail):  # a long backtrace came after it
        tail = [*[line for line in lines if evidence in line][:1], "...", *tail]
    log = "\n".join(scrub(line)[:LINE_LENGTH] for line in tail)
    return Failure(kind=kind, signature=scrub(signature)[:LINE_LENGTH], log=log)
