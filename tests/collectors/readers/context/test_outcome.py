import pytest

from pastes import CLEAN, banner, figures, read, table

ASSERTION = "/home/ann/llama.cpp/ggml/src/ggml.c:12: GGML_ASSERT(n > 0) failed\nAborted (core dumped)\n"


def outcomes(text):
    return [
        (run.build.number, run.failure and run.failure.kind, [m.value for m in run.measurements]) for run in read(text)
    ]


def test_a_crash_belongs_to_the_process_that_it_ended():
    assert outcomes(banner() + table(tg=None) + ASSERTION + CLEAN) == [
        (None, "assert", [1234.56, None]),
        (5000, None, [1234.56, 45.67]),
    ]
    assert outcomes(table(None, None) + ASSERTION + table(build=5000))[0] == (None, "assert", [None])
    assert outcomes(CLEAN + banner() + ASSERTION) == [(5000, None, [1234.56, 45.67]), (None, "assert", [None])]
    assert outcomes(ASSERTION + CLEAN) == [(None, "assert", [None]), (5000, None, [1234.56, 45.67])]
    assert outcomes(f"{banner()}version: 6000 (abc6000)\nThen:\n{banner()}{ASSERTION}") == [(6000, "assert", [None])]
    assert outcomes(banner() + ASSERTION + banner() + "vk::DeviceLostError\n")[1][1] == "device_lost"


@pytest.mark.parametrize(
    ("log", "kind", "signature"),
    [
        ("/src/ggml/x.cpp:10:5: error: no member y\nninja: build stopped.\n", "build", "x.cpp: error: no member y"),
        (banner() + "timeout: sending signal KILL to command 'llama-bench'\nKilled\n", "timeout", "timed out"),
        ("vk::DeviceLostError\nexit code 124\n", "device_lost", "device lost"),
        ("ggml_vulkan: No devices found.\n", "cpu_fallback", "no GPU was used"),
    ],
)
def test_failures_that_a_live_run_would_know_from_the_process(log, kind, signature):
    [run] = read(log)
    assert (run.failure.kind, run.failure.signature) == (kind, signature)


def test_a_warning_is_no_failure():
    warning = "ggml_vulkan: Failed to allocate pinned memory (vk::Device::allocateMemory: ErrorOutOfDeviceMemory)\n"
    assert outcomes(banner() + warning + table()) == [(None, None, [1234.56, 45.67])]


def test_speeds_measured_on_the_cpu_by_accident_are_a_failure():
    [run] = read("ggml_vulkan: No devices found.\n" + table(build=5000))
    assert (run.failure.kind, [m.value for m in run.measurements]) == ("cpu_fallback", [None, None])
    assert run.measurements[0].extra == {"measured": 1234.56}
    assert read("ggml_vulkan: No devices found.\n" + table(ngl=0))[0].failure is None


def test_a_verbose_log_gives_placement():
    [run] = read(banner() + "load_tensors: Vulkan0 model buffer size = 2.00 MiB\n" + table())
    assert ("model on Vulkan0", 2 * 2**20, None) in figures([run])


@pytest.mark.parametrize(
    "remark",
    [
        "It used to die with a Segmentation fault, but now it works:",
        "This PR fixes the ErrorDeviceLost on Intel.",
        "} catch (const vk::SystemError& e) { // ErrorOutOfDeviceMemory",
        "    throw vk::DeviceLostError(message);",
        "I no longer see GGML_ASSERT(n > 0) failed",
    ],
)
def test_a_remark_on_a_crash_beside_results_is_no_crash(remark):
    for text in (f"{remark}\n{CLEAN}", f"{CLEAN}{remark}\n", f"{banner()}{table()}\n{remark}\n"):
        assert [run.failure for run in read(text)] == [None]
    assert read(f"{remark}\n{banner()}{table()}{ASSERTION}")[-1].failure.kind == "assert"


def test_a_report_in_words_alone_is_a_crash():
    assert read("When I run it, I get a Segmentation fault.\n")[0].failure.signature == "SIGSEGV"


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (
            "Memory access fault by GPU node-1 (Agent handle: 0x55) on address 0x7f00. Reason: Page not present.",
            "device_lost",
        ),
        ("/src/ggml-cuda.cu:109: ROCm error", "assert"),
        ("CUDA error: an illegal memory access was encountered", "crash"),
        ("#5  0x00007fb5 in ggml_abort () from libggml-base.so.0", "crash"),
    ],
)
def test_a_backend_s_fault_after_a_good_row(ending, kind):
    [run] = read(banner() + table(tg=None) + ending + "\n")
    assert ([m.value for m in run.measurements], run.failure.kind) == ([1234.56, None], kind)


@pytest.mark.parametrize(
    ("last_words", "signature"),
    [
        ("zsh: segmentation fault (core dumped)  ./llama-bench -r 1", "SIGSEGV"),
        ("[1]    4242 IOT instruction (core dumped)  ./llama-bench -r 1", "SIGABRT"),
        ("./run.sh: line 3:  4242 Aborted                 ./llama-bench -r 1", "SIGABRT"),
        ("fish: Job 1, './llama-bench' terminated by signal SIGABRT (Abort)", "SIGABRT"),
        ("Speicherzugriffsfehler (Speicherabzug geschrieben)", "core dumped"),
        ("Error: Process completed with exit code 139.", "SIGSEGV"),
        ("double free or corruption (out)", "SIGABRT"),
        ("exit code: 0", None),
    ],
)
def test_any_shell_s_report_of_a_crash_ends_the_process_above_it(last_words, signature):
    [run] = read(f"{banner()}{table(tg=None)}{last_words}\n")
    assert (run.failure and run.failure.signature) == signature


def test_a_crash_after_the_last_test_of_a_model_is_the_next_model_s():
    [run] = read(f"$ llama-bench -m a.gguf,b.gguf\n{banner()}{table()}Segmentation fault\n")
    assert run.measurements[-1].subject.model.file == "b.gguf"
