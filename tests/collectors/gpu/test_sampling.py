import ctypes

import pytest

from gpus import GIB, MIB
from vkwatch.collectors.gpu import loops, sampling
from vkwatch.collectors.gpu.protocol import Cell


@pytest.mark.parametrize(("rate", "copied"), [(0.03, 4 * MIB), (10, GIB)])
def test_a_slow_cell_copies_part_of_its_buffer_within_the_budget(rate, copied):
    spent = []

    def timer(size):
        return lambda count: spent.append(size * count / rate / 1e9) or spent[-1]

    reading = sampling.read(Cell("host_read", GIB), sampling.Copy(timer, lambda size: True), 7)
    assert (reading.copied, reading.rates) == (copied, pytest.approx([rate] * 3))
    assert sum(spent) < 1


def test_a_stall_does_not_leave_batches_so_short_that_they_time_python():
    stalls = iter([0.01, 0.01])
    rates = sampling.sample(lambda count: next(stalls, 0) + 1e-6 + count * 2048 / 100e9, 2048, 5)
    assert rates == pytest.approx([100] * 5, rel=0.001)


def test_a_streaming_copy_moves_exactly_its_bytes():
    host = sampling.HostMemory(8192)
    pattern = host.pattern()
    loops.timer((loops.stream_copy(), host.sink, pattern.address, 4160))(1)
    assert pattern.is_at(host.sink, 4160)
    assert not host.pattern().is_at(host.sink, 4)
    assert ctypes.string_at(host.sink + 4160, 64) == bytes(64)


def test_long_patterns_have_different_checksums():
    host = sampling.HostMemory(64 * MIB)
    assert len({host.pattern().checksum(64 * MIB) for _ in range(8)}) == 8
