"""Loops that Numba compiles, but only when there is enough work to repay loading it. Until then Python runs them."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"arcp", "contract", "nsz", "reassoc"}}
_POINTS_IN_PYTHON = 1000  # take about half as long as loading Numba
_unregistered: list[Callable[..., Any]] = []
_points_seen = 0


def compilable(function: Function) -> Function:
    """Marks a function that compiled code may call."""
    _unregistered.append(function)
    return function


def quickest(function: Function, points: int) -> Function:
    """The function itself or, once this process has had enough points, its compiled form."""
    global _points_seen
    _points_seen += points
    return function if _points_seen <= _POINTS_IN_PYTHON else cast(Function, _compiled(function))


@cache
def _compiled(function: Callable[..., Any]) -> object:
    from numba import njit
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(**_OPTIONS)(_unregistered.pop())
    try:
        return njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return njit(function, **_OPTIONS)
