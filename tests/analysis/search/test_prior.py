import pytest

from vkwatch.analysis.search.prior import favour, favour_stored_steps, is_shader_of, weight_by_paths


def test_the_backends_files_are_the_most_suspect_and_prose_the_least():
    backend, other, unknown, prose = (
        weight_by_paths(paths, "Vulkan")
        for paths in (["ggml/src/ggml-vulkan/a.comp", "README.md"], ["src/llama.cpp"], None, ["docs/vulkan.txt"])
    )
    assert backend > other == unknown > prose > 0


def test_only_the_backends_own_shaders_are_an_ops():
    assert is_shader_of("ggml/src/ggml-vulkan/vulkan-shaders/glu_main.glsl", "SWIGLU", "Vulkan")
    assert not is_shader_of("ggml/src/ggml-vulkan/vulkan-shaders/rope_neox.comp", "SWIGLU", "Vulkan")
    assert not is_shader_of("ggml/src/ggml-webgpu/wgsl-shaders/glu.wgsl", "SWIGLU", "Vulkan")


def test_favoured_commits_together_are_twice_as_suspect_as_the_rest():
    assert favour([1, 1, 1, 3], {0, 1}) == [4, 4, 1, 3]
    assert favour([1, 1], set()) == [1, 1]


@pytest.mark.parametrize("toolchain", [1, 3])
def test_stored_values_favour_the_commits_over_which_they_step(toolchain):
    values = {0: 100, 4: 95, 6: 48, 9: 47}
    weights = favour_stored_steps([1] * 10, {commit: toolchain * value for commit, value in values.items()}, 0.5)
    assert sum(weights[5:7]) > 0.95 * sum(weights)
    assert min(weights) > 0
