"""Timing loops in machine code. A call from Python costs 30 times as much as copying 2 KiB.

LLVM compiles them in a few milliseconds, so there is no cache to keep warm or to write to.
"""

import ctypes
import time
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any

from llvmlite import binding

from ..machine.system import C_LIBRARY

Call = tuple[int, ...]  # the address of a C function, then its arguments: pointers, sizes and handles
Timer = Callable[[int], float]  # does something that many times, and gives the seconds that it took


class Poll(tuple[int, ...]):
    """A call that is made again for as long as it returns 1, which is Vulkan's "not ready"."""


LIBC = ctypes.CDLL(C_LIBRARY)

# In LLVM's assembly language: `for index in range(0, end, step): body`, and then `after`. It runs at least once.
_LOOP = """define void @loop({parameters}) {{
  entry:
    br label %first
  first:
    %index = phi i64 [0, %entry], [%next, %last]
    {body}
    br label %last
  last:
    %next = add i64 %index, {step}
    %more = icmp ult i64 %next, %end
    br i1 %more, label %first, label %done
  done:
    {after}
    ret void
}}"""


def address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


MEMCPY = address(LIBC.memcpy)


def timer(*calls: Call) -> Timer:
    """Times these calls, made one after another, again and again."""
    words = [word for call in calls for word in call]
    names = (f"%word{index}" for index in range(len(words)))
    body = ""
    for index, call in enumerate(calls):
        function, *arguments = islice(names, len(call))
        body += f"""
            br label %call{index}
          call{index}:
            %function{index} = inttoptr i64 {function} to ptr
            %result{index} = call i32 %function{index}({", ".join(f"i64 {name}" for name in arguments)})
            %busy{index} = icmp eq i32 %result{index}, 1
            br i1 {f"%busy{index}" if isinstance(call, Poll) else "false"}, label %call{index}, label %called{index}
          called{index}:"""
    parameters = ", ".join(["i64 %end", *(f"i64 %word{index}" for index in range(len(words)))])
    _, compiled = _compile(_LOOP.format(parameters=parameters, body=body, step=1, after=""))
    loop = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * (1 + len(words)))(compiled)

    def seconds(count: int) -> float:
        started = time.perf_counter()
        loop(count, *words)
        return time.perf_counter() - started

    return seconds


def once(*calls: Call) -> None:
    timer(*calls)(1)


def stream_copy() -> int:
    """The address of a `memcpy` whose stores bypass the cache. The destination and size are whole cache lines."""
    body = """
        %from = getelementptr i8, ptr %source, i64 %index
        %to = getelementptr i8, ptr %destination, i64 %index
        %line = load <8 x i64>, ptr %from, align 1
        store <8 x i64> %line, ptr %to, align 64, !nontemporal !{i32 1}"""
    fence = "call void @llvm.x86.sse.sfence()" if binding.get_process_triple().startswith("x86") else "fence seq_cst"
    parameters = "ptr %destination, ptr %source, i64 %end"
    return _compile(_LOOP.format(parameters=parameters, body=body, step=64, after=fence))[1]


@cache
def _compile(assembly: str) -> tuple[object, int]:
    """The engine, which owns the code, and the address of its function `loop`."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(assembly), machine)
    engine.finalize_object()
    return engine, engine.get_function_address("loop")
