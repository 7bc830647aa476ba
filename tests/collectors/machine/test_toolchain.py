from vkwatch.analysis.changes.libraries import mismatch
from vkwatch.collectors.machine.toolchain import logged_toolchain


def test_a_runtime_of_another_major_version_is_a_mismatch():
    log = "\tlibcudart.so.{} => /usr/lib/libcudart.so (0x1)\nCuda compilation tools, release 13.3, V13.3.1"
    assert mismatch(logged_toolchain(log.format(12))) == "compiled by CUDA 13.3 but loads libcudart.so.12"
    assert mismatch(logged_toolchain(log.format(13))) is None


def test_the_libraries_of_macos_are_recorded():
    log = "\t@rpath/libvulkan.1.dylib (compatibility version 1.0.0, current version 1.3.290)"
    assert list(logged_toolchain(log).values()) == ["libvulkan.1.dylib"]
