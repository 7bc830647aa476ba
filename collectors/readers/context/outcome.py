"""How a logged process ended, and where it put its model."""

import re
from functools import lru_cache

from msgspec.structs import replace

from ....data.model.runs import Failure, Model, Subject
from ...backends import any_backend
from ...backends.log import placement_measurements
from ...machine.failures import LINE_LENGTH, build_failure, find_failure, timeout_failure
from ..llama_bench import base_name
from ..rows import NO_ORIGIN, Row, make_row

NO_GPU = re.compile(any_backend(lambda backend: backend.no_device) + "|no usable GPU found")

# A live run knows these two from the process. A log has only what the build tool or the wrapper printed.
_BUILD_STOPPED = re.compile(r"ninja: build stopped|make\S{0,4}: \*\*\* .*Error \d|CMake Error|error (?:MSB|LNK|C)\d{4}")
_TIMED_OUT = re.compile(
    r"timeout: sending signal|TimeoutExpired|(?i:timed out after \d|exit(?:ed with)?(?: code| status)?:? 124\b)"
    r"|exceeded the maximum execution time"
)
_MODEL_FILE = re.compile(
    r"(?:load(?:ing)? model|with model|tensors from| -m| --model) +['\"]?([^'\"\n,]{1,400}?\.gguf)"
)
_SERVER = re.compile(r"llama-server|update_slots|\bsrv +\w+:")
# A line that starts with plain words, as few log lines do, and has a word that only people use.
_SENTENCE = re.compile(r"[\W_]{0,4}[A-Za-z][A-Za-z'’]*,? (?!.*(?:\(core dumped\)|what\(\):| -[a-z]{1,3} ))")
_PERSONAL_WORD = re.compile(
    r"(?i)(?<![^ ])(?:i|i['’](?:m|ve)|we|my|me|it|this|but|also|still|anymore|no longer|used to|previously|fixe[sd]|pr)"
    r"(?![^ ,.])"
)
_QUOTATION = re.compile(
    r"""^\s*(?:#+ |[-*] |"[^"]+" *:)|`[^`]+`|^\W*(?:notes?|comments?|reason|known.issues?|why|todo|grep|echo)\b"""
    r"|^[A-Za-z][\w'’]*,? (?:.* )?"
    r"(?:the|was|were|because|when|if|see|had|got|gives|gave|fails|dies|died|crashe[sd]|hit) ",
    re.IGNORECASE,
)
_SOURCE_CODE = re.compile(r"\);\s*$|\) ?\{\s*$|(?<![^ ])// ")


@lru_cache(maxsize=16)
def logged_failure(log: str, beside_results: bool) -> Failure | None:
    """Beside results, "it used to end in a Segmentation fault" is a remark on them, and no crash."""
    if beside_results:
        if not logged_failure(log, beside_results=False):
            return None
        log = "\n".join(line for line in log.split("\n") if not _is_remark(line[:LINE_LENGTH]))
    if stopped := _BUILD_STOPPED.search(log):
        return build_failure(log, stopped[0])
    failure = find_failure(log)
    if _TIMED_OUT.search(log) and (failure is None or re.match("SIGKILL|exit status", failure.signature)):
        return timeout_failure(log)
    return failure


def _is_remark(line: str) -> bool:
    return bool(_SOURCE_CODE.search(line) or (_SENTENCE.match(line) and _PERSONAL_WORD.search(line)))


def is_only_quoted(failure: Failure) -> bool:
    """Whether a note, a script or a summary mentions the error, and no program printed it there."""
    if failure.kind == "cpu_fallback":
        return False
    printed = [line for line in failure.log.split("\n") if not _is_remark(line) and not _QUOTATION.search(line)]
    return logged_failure("\n".join(printed), beside_results=False) is None


def logged_model(log: str) -> Model | None:
    files = {base_name(path) for path in _MODEL_FILE.findall(log)} if ".gguf" in log else set()
    return Model(file=files.pop()) if len(files) == 1 else None


def failed_row(failure: Failure, log: str, last: Row | None = None, under_header: bool = False) -> Row:
    """A log does not say which test failed. It is of the model that the log names, or else of the row before."""
    model = logged_model(log)
    if last and (model is None or (last.subject.model or model).file in (model.file, None)):
        subject = replace(last.subject, test=None, size_bytes=None, op=None, calls=None)
    else:
        bench = under_header or "llama-bench" in log
        benchmark = "llama-bench" if bench else "server" if _SERVER.search(log) else "log"
        subject = Subject(benchmark=last.subject.benchmark if last else benchmark, test=None, model=model)
    return make_row(subject, None, replace(last.origin, label=None) if last else NO_ORIGIN, failure=failure)


def as_cpu_fallback(row: Row, failure: Failure) -> Row:
    """The speed of a row that asked for a GPU and got none is no result."""
    if row.subject.settings.get("n_gpu_layers") == "0" or row.origin.hardware.gpus or row.value is None:
        return row
    return replace(row, value=None, stddev=None, samples=(), extra=row.extra | {"measured": row.value}, failure=failure)


def placement_rows(log: str, rows: list[Row]) -> list[Row]:
    if "buffer size" not in log or len({row.subject.model for row in rows}) != 1:
        return []
    last = next((row for row in reversed(rows) if row.subject.test), rows[-1])
    about = replace(last.subject, op=None, calls=None)
    return [make_row(m.subject, m.value, last.origin) for m in placement_measurements(log, about)]
