import pytest

from vkwatch.collectors.benchmarks.environment import process_environment
from vkwatch.collectors.builds.source import Binaries
from vkwatch.data.model.runs import Build, Policy

CACHE_NAME = "__GL_SHADER_DISK_CACHE_APP_NAME"


@pytest.mark.parametrize(("inherited", "name"), [({}, "vkwatch"), ({CACHE_NAME: "mine"}, "mine")])
def test_all_programs_share_nvidias_shader_cache_unless_the_user_names_one(inherited, name):
    assert process_environment(inherited, Binaries(build=Build()), Policy(), (), None)[CACHE_NAME] == name
