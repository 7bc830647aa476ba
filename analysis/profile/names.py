"""What the perf logger's name for an op says: its kernel, its types and shapes, and what was fused into it."""

import re
from functools import lru_cache
from typing import NamedTuple

_NAME = re.compile(r"(?:(?P<fusion>[A-Z]\w+) (?=[A-Z][A-Z0-9_]+(?:[ (,]|$)))?(?P<op>\w+)(?P<details>.*)", re.DOTALL)
_WEIGHTS = re.compile(r" ([a-z]+\d\w*)(?= |$)")
_SIZE = re.compile(r"\b([a-z_]+)=(\d{1,18})\b")


class OpName(NamedTuple):
    fusion: str | None  # MUL_MAT_ADD
    op: str  # MUL_MAT_VEC
    weights: str | None  # the type of a matrix product's weights, such as q4_K; early builds do not print it
    sizes: dict[str, int]  # m, n, k, batch and n_expert of a matrix product

    @property
    def kernel(self) -> str:
        """The code that runs, whatever the shape: "MUL_MAT q4_K" or "GLU"."""
        return f"{self.op} {self.weights}" if self.weights else self.op

    @property
    def is_matrix_product(self) -> bool:
        return self.op.startswith("MUL_MAT")


@lru_cache(maxsize=8192)
def parse_op(name: str) -> OpName:
    """Ops that were timed together are known by the first of them."""
    match = _NAME.fullmatch(name)
    if not match:
        return OpName(None, name, None, {})
    weights = _WEIGHTS.match(match["details"])
    sizes = {key: int(size) for key, size in reversed(_SIZE.findall(match["details"]))}
    return OpName(match["fusion"], match["op"], weights and weights[1], sizes)
