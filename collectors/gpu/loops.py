"""Timing loops in machine code. A call from Python costs 30 times as much as copying 2 KiB.

LLVM compiles them in a few milliseconds, so there is no cache to keep warm or to write to.
"""

import ctypes
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir

from ..machine.system import C_LIBRARY

Call = tuple[int, ...]  # the address of a C function, then its arguments: pointers, sizes and handles
Timer = Callable[[int], float]  # does something that many times, and gives the seconds that it took


class Poll(tuple[int, ...]):
    """A call that is made again for as long as it returns 1, which is Vulkan's "not ready"."""


LINE = 64  # bytes in a cache line
_WORD: Any = ir.IntType(64)
_INT: Any = ir.IntType(32)
_VOID: Any = ir.VoidType()


def address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


LIBC = ctypes.CDLL(C_LIBRARY)
MEMCPY = address(LIBC.memcpy)


def timer(*calls: Call) -> Timer:
    """Times these calls, made one after another, again and again."""
    words = [word for call in calls for word in call]
    shapes = tuple((len(call), isinstance(call, Poll)) for call in calls)
    loop = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * (1 + len(words)))(_loop(shapes)[1])

    def seconds(count: int) -> float:
        started = time.perf_counter()
        loop(count, *words)
        return time.perf_counter() - started

    return seconds


def stream_copy() -> int:
    """The address of a `memcpy` whose stores bypass the cache. The destination and size are whole cache lines."""
    return _stream_copy()[1]


@cache
def _loop(shapes: tuple[tuple[int, bool], ...]) -> tuple[object, int]:
    function = _function(1 + sum(length for length, _ in shapes))
    count, *words = function.args

    def body(builder: Any, _: Any) -> None:
        remaining = iter(words)
        for length, polled in shapes:
            target, *arguments = (next(remaining) for _ in range(length))
            calling, called = function.append_basic_block(), function.append_basic_block()
            builder.branch(calling)
            builder.position_at_end(calling)
            result = builder.call(builder.inttoptr(target, _signature(len(arguments), _INT).as_pointer()), arguments)
            if polled:
                builder.cbranch(builder.icmp_signed("==", result, _INT(1)), calling, called)
            else:
                builder.branch(called)
            builder.position_at_end(called)

    _count_up(function, count, 1, body).ret_void()
    return _compile(function)


@cache
def _stream_copy() -> tuple[object, int]:
    function = _function(3)
    destination, source, size = function.args
    line = ir.VectorType(_WORD, LINE // 8).as_pointer()

    def body(builder: Any, offset: Any) -> None:
        value = builder.load(builder.inttoptr(builder.add(source, offset), line), align=1)
        store = builder.store(value, builder.inttoptr(builder.add(destination, offset), line), align=LINE)
        store.set_metadata("nontemporal", function.module.add_metadata([_INT(1)]))

    builder = _count_up(function, size, LINE, body)
    if binding.get_process_triple().startswith("x86_64"):
        builder.call(ir.Function(function.module, _signature(0), "llvm.x86.sse.sfence"), [])
    else:
        builder.fence("seq_cst")
    builder.ret_void()
    return _compile(function)


def _signature(arguments: int, result: Any = _VOID) -> Any:
    return ir.FunctionType(result, [_WORD] * arguments)


def _function(arguments: int) -> Any:
    return ir.Function(ir.Module(), _signature(arguments), "generated")


def _count_up(function: Any, end: Any, step: int, body: Callable[[Any, Any], None]) -> Any:
    """`for index in range(0, end, step): body(index)`, where end > 0. Gives a builder for what follows."""
    entry, loop = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(entry).branch(loop)
    builder: Any = ir.IRBuilder(loop)
    index = builder.phi(_WORD)
    body(builder, index)
    following = builder.add(index, _WORD(step))
    index.add_incoming(_WORD(0), entry)
    index.add_incoming(following, builder.block)
    after = function.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("<", following, end), loop, after)
    return ir.IRBuilder(after)


def _compile(function: Any) -> tuple[object, int]:
    """The engine, which owns the code, and the function's address."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(function.module)), machine)
    engine.finalize_object()
    return engine, engine.get_function_address(function.name)
