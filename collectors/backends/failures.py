"""Moved to machine/failures.py."""

from ..machine.failures import COMPILE_ERROR, LINE_LENGTH, build_failure, cpu_fallback, find_failure  # noqa: F401, I001
from ..machine.failures import make_failure, timeout_failure  # noqa: F401
