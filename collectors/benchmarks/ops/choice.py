"""What --op asks for: ops by name, words that their parameters must hold, or one shape."""

import re
from typing import NamedTuple

from ....data.errors import VkwatchError
from ....data.model.cases import split_case
from ..workload import Workload

_HOW_TO_WRITE = (
    "Write ops (MUL_MAT or ADD,MUL), an op and some of its parameters ('MUL_MAT q4_K n=512'), "
    "an op and a shape ('SWIGLU 14336x512'), or a whole case as test-backend-ops prints it."
)
_WHOLE_CASE = re.compile(r"(\w+)\((.*)\):?")
_NAMES = re.compile(r"[A-Za-z]\w*(?:,[A-Za-z]\w*)*")
_TYPE = re.compile(r"(?:[it]?q|b?f|i|[a-z]+fp)\d\w*", re.IGNORECASE)
_SHAPE = re.compile(r"[1-9]\d{0,8}(?:x[1-9]\d{0,8}){1,3}")


class Choice(NamedTuple):
    names: tuple[str, ...] = ()  # none for every op
    words: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    parameters: str | None = None  # all of them, for one whole case

    @property
    def pattern(self) -> str:
        """For -p, in the syntax that C++ and Python share. The word n=1 is not found in n=128."""
        if self.parameters is not None:
            return f"^{escaped(self.parameters)}$"
        return "^" + "".join(rf"(?=(?:.*\W)?{escaped(word)}(?!\w))" for word in self.words)

    @property
    def in_any_size(self) -> "Choice":
        """The program checks smaller cases than it times, so only the ops and their types carry over."""
        words = self.words if self.parameters is None else self.parameters.split(",")
        return Choice(self.names, tuple(word for word in words if _TYPE.fullmatch(word.rpartition("=")[2])))

    def takes(self, case: str) -> bool:
        name, parameters = split_case(case)
        return name in (self.names or [name]) and bool(re.search(self.pattern, parameters))


def parse_choice(text: str | None) -> Choice:
    if text is None:
        return Choice()
    if whole := _WHOLE_CASE.fullmatch(text.strip()):
        return Choice((whole[1].upper(),), parameters=whole[2])
    tidy = re.sub(r"(?<=\d) *[xX\N{MULTIPLICATION SIGN}] *(?=\d)", "x", re.sub(r" *, *", ",", text))
    words, names = tidy.split(), ()
    if words and _NAMES.fullmatch(words[0]) and not _TYPE.fullmatch(words[0]):
        names = tuple(words.pop(0).upper().split(","))
    shapes = [word for word in words if _SHAPE.fullmatch(word)]
    if not (names or words) or "(" in text or len(shapes) > 1 or (shapes and not names):
        raise VkwatchError(f"--op {text!r} cannot be read. {_HOW_TO_WRITE}")
    others = tuple(_as_ggml_spells(word) for word in words if word not in shapes)
    return Choice(names, others, tuple(map(int, shapes[0].split("x"))) if shapes else ())


def writes_cases(workload: Workload) -> bool:
    """Whether test-backend-ops is given a file of cases, in place of its own."""
    return workload.bench == "ops" and bool(workload.model or parse_choice(workload.op).shape)


def escaped(text: str) -> str:
    """`re.escape` also escapes characters that some C++ libraries then refuse."""
    return re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", text)


def _as_ggml_spells(word: str) -> str:
    """Q4_K and q4_k are q4_K."""
    key, equals, value = word.rpartition("=")
    return key + equals + re.sub("_k$", "_K", value.lower()) if _TYPE.fullmatch(value) else word
