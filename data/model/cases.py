"""The cases of test-backend-ops, by the names that it prints."""

import re


def split_case(case: str) -> tuple[str, str]:
    """Its op, and its parameters."""
    name, _, rest = case.partition("(")
    return name, rest.removesuffix(")")


def printed_sources(case: str) -> str:
    """Only a case that came from a file lists its inputs."""
    return split_case(case)[1].partition("sources=")[2]


def short_case(case: str) -> str:
    """A case from a file by its op, type and shape, as --op writes them: "SWIGLU 14336x512". Any other as it is."""
    name, sources = split_case(case)[0], re.findall(r"(\w+)\[(\d+),(\d+),(\d+),(\d+)\]", printed_sources(case))
    if not sources:
        return case
    (kind, *lengths), (_, *last_lengths) = sources[0], sources[-1]
    shape = [lengths[1], last_lengths[1], lengths[0]] if name == "MUL_MAT" else lengths
    while len(shape) > (3 if name == "MUL_MAT" else 2) and shape[-1] == "1":
        shape.pop()
    return " ".join([name, *([] if kind == "f32" else [kind]), "x".join(shape)])
