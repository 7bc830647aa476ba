"""The calls into Windows itself. Only `system` uses this module, and only there."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

assert sys.platform == "win32"

import msvcrt  # noqa: E402
import winreg  # noqa: E402

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p
# Children inherit this. Without it a crash or a missing DLL opens a dialog, and waits for a click until the timeout.
_kernel.SetErrorMode(0x0001 | 0x0002)  # SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX

_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000
_MAY_TERMINATE_LIMIT_AND_RESUME = 0x0001 | 0x0100 | 0x0800


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on a 64-bit system, of which only the flags are used."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", ctypes.c_uint32), ("rest", ctypes.c_byte * 124))


@contextmanager
def job_of(pid: int) -> Iterator[None]:
    """Resume a suspended process inside a job object. All in the job ends with the block, or with vkwatch."""
    job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
    process = ctypes.c_void_p(_kernel.OpenProcess(_MAY_TERMINATE_LIMIT_AND_RESUME, False, pid))
    limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
    try:
        limited = _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        if not (limited and _kernel.AssignProcessToJobObject(job, process)):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        yield
    finally:
        _kernel.CloseHandle(process)
        _kernel.CloseHandle(job)


def lock(descriptor: int) -> None:
    msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)


def registry(key: str, name: str) -> list[str]:
    """A value under HKEY_LOCAL_MACHINE, or none if it is not there."""
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
        return [str(winreg.QueryValueEx(opened, name)[0])]
    return []
