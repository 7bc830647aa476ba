"""Weights that say which commits to suspect before any run."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from .thresholds import THRESHOLDS

_PROSE = re.compile(r"\.(md|rst)$|^(docs?|\.github)/")
_MATRIX, _VECTOR = "mul_mm|mul_mat_split|dequant|quantize|^types", "mul_mat_vec|dequant_funcs|quantize|^types"
_SHADERS = {
    "MUL_MAT": _MATRIX,
    "MUL_MAT_ID": _MATRIX,
    "MUL_MAT_VEC": _VECTOR,
    "MUL_MAT_ID_VEC": _VECTOR,
    "FLASH_ATTN_EXT": "flash_attn",
    "SWIGLU": "glu",
    "GEGLU": "glu",
    "CPY": "copy",
    "CONT": "copy",
    "SET_ROWS": "copy_to_quant",
}


def weight_by_paths(paths: Sequence[str] | None, backend: str) -> float:
    """For a commit that changes these files. A backend's files have its name in their paths."""
    code = [path for path in paths or () if not _PROSE.search(path)]
    if paths and not code:
        return THRESHOLDS.prose_weight
    return THRESHOLDS.backend_weight if any(backend.lower() in path.lower() for path in code) else 1.0


def is_shader_of(path: str, op: str, backend: str) -> bool:
    """Whether a file is likely to be one of this op's shaders, which are named much as the perf logger names it."""
    folder, _, name = path.lower().rpartition("/")
    is_shader = "shaders" in folder and backend.lower() in folder  # other backends have shaders of the same names
    return is_shader and re.search(_SHADERS.get(op, re.escape(op.lower())), name) is not None


def favour(weights: Sequence[float], commits: Collection[int]) -> list[float]:
    """The weights, with these commits raised until together they outweigh all the others."""
    own = sum(weights[commit] for commit in commits)
    factor = max(1, THRESHOLDS.favoured_odds * (sum(weights) - own) / own) if own else 1
    return [weight * factor if commit in commits else weight for commit, weight in enumerate(weights)]


def favour_stored_steps(weights: Sequence[float], values: Mapping[int, float], ratio: float) -> list[float]:
    """The weights, raised between stored values that change by about `ratio`, and lowered between the others.

    Only the change between stored neighbours counts, so values from another toolchain serve as well as any.
    """
    weights = list(weights)
    for first, last in pairwise(sorted(values)):
        expected = (values[first] or values[last]) * (ratio - 1)
        share = min(max((values[last] - values[first]) / expected, 0), 1) if expected else 0
        # The fourth power leaves little weight to a move that is only part of the step.
        raised = THRESHOLDS.stored_step_weight * share**4 * len(weights) / (last - first)
        for commit in range(first + 1, last + 1):
            weights[commit] *= THRESHOLDS.stored_flat_weight + raised
    return weights
