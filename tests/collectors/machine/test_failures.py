import pytest

from vkwatch.collectors.machine.failures import COMPILE_ERROR, build_failure, find_failure


@pytest.mark.parametrize(
    ("log", "returncode", "kind", "signature"),
    [
        ("/a/b/ggml.c:12: GGML_ASSERT(n > 0) failed\nAborted", None, "assert", "ggml.c: GGML_ASSERT(n > 0)"),
        ('"C:\\x\\ggml.c:99: GGML_ASSERT(n > 0) failed"', 3, "assert", "ggml.c: GGML_ASSERT(n > 0)"),
        ("GGML_ASSERT: /src/ggml.c:7: n > 0", -6, "assert", "ggml.c: GGML_ASSERT(n > 0)"),
        ("/src/ggml.c:7: no room for 4096 nodes", -6, "assert", "ggml.c: no room for N nodes"),
        ("what():  vk::Queue::submit: ErrorDeviceLost\nAborted", 134, "device_lost", "device lost"),
        ("allocateMemory: ErrorOutOfDeviceMemory\nSegmentation fault", None, "out_of_memory", "out of device memory"),
        ("Segmentation fault (core dumped)", None, "crash", "SIGSEGV"),
        ("CUDA error: out of memory", -6, "out_of_memory", "out of device memory"),
        ("hipMalloc failed: out of memory", 1, "out_of_memory", "out of device memory"),
        ("Insufficient Memory (00000008)", 1, "out_of_memory", "out of device memory"),
        ("vkAllocateMemory: VK_ERROR_OUT_OF_HOST_MEMORY", 1, "out_of_memory", "out of host memory"),
        ("ROCm error: invalid device function", -6, "crash", "ROCm error: invalid device function"),
        ("HW Exception by GPU node-1 reason :GPU Hang", -6, "device_lost", "device lost"),
        ("NVRM: Xid 79, GPU has fallen off the bus.", None, "device_lost", "device lost"),
        ("Memory access fault by GPU node-1 on address 0x7f", None, "device_lost", "device lost"),
        ("/src/ggml-cuda.cu:109: ROCm error", None, "assert", "ggml-cuda.cu: ROCm error"),
        ("/src/ggml.c:7: no room\nlibggml-base.so(ggml_abort+0x11f)", None, "assert", "ggml.c: no room"),
        ("", -11, "crash", "SIGSEGV"),
        ("", 139, "crash", "SIGSEGV"),
        ("benchmark failed (exit 0)", None, "crash", "failed with no message"),
        ("nothing to see", 7, "crash", "exit status 7"),
        ("main: error: failed to load model 'a.gguf'", 1, "error", "failed to load model"),
    ],
)
def test_a_fault_has_one_signature_wherever_it_happens(log, returncode, kind, signature):
    failure = find_failure(log, returncode)
    assert (failure.kind, failure.signature) == (kind, signature)


def test_what_ggml_recovers_from_is_no_failure():
    log = "Device memory allocation of size 9 failed.\nFailed to allocate pinned memory (ErrorOutOfHostMemory)"
    assert find_failure(log) is None
    assert find_failure(log, -11).signature == "SIGSEGV"
    assert find_failure("ErrorOutOfDeviceMemory", 0) is None


def test_the_tail_is_scrubbed_and_keeps_the_cause():
    failure = find_failure("/home/ann/ggml.c:1: GGML_ASSERT(x) failed\n" + "#1 frame in /Users/ann/lib\n" * 500)
    assert failure.log.startswith("~/ggml.c:1: GGML_ASSERT(x) failed\n...\n#1 frame in ~/lib")
    assert "ann" not in failure.log


@pytest.mark.parametrize(
    ("log", "status", "signature"),
    [
        ("", 3221225477, "SIGSEGV"),
        ("bench failed (exit -1073741819)", None, "SIGSEGV"),
        ("D:\\a\\src\\ggml.c:7: no room for 4096 nodes", 0xC0000409, "ggml.c: no room for N nodes"),
        ("", 0xC0000135, "a DLL is missing"),
    ],
)
def test_a_crash_on_windows_has_the_signature_that_it_has_elsewhere(log, status, signature):
    assert find_failure(log, status).signature == signature


@pytest.mark.parametrize("place", ["(12)", "(12,5)"])
def test_msvc_s_errors_are_compile_errors(place):
    log = f"C:\\src\\ggml.c{place}: error C2065: 'x': undeclared identifier"
    assert COMPILE_ERROR.search(log)
    assert build_failure(log, "").signature == "ggml.c: error C2065: 'x': undeclared identifier"
