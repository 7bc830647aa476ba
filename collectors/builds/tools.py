"""The other programs of a build that a user's command names, such as test-backend-ops in --check."""

import re

from ...data.errors import VkwatchError
from ..machine.system import find_program
from .source import Binaries, BuildSource, Revision

_TOOLS = "test-backend-ops|llama-(?:bench|batched-bench|cli|completion|perplexity|results|server|simple)"
# By its bare name, or in $VKWATCH_BIN. One with any other folder is the user's own choice.
_NAMED = re.compile(rf"(?:(?<![\w./\\-])|(?<=VKWATCH_BIN/))({_TOOLS})(?:\.exe)?(?![\w./\\-])")


def prepare_tools(source: BuildSource, revision: Revision, command: str) -> list[Binaries]:
    """This revision's own copy of each, to put first on the PATH. Another build's would check the wrong code."""
    tools = []
    for name in dict.fromkeys(_NAMED.findall(command)):
        binaries = source.prepare(revision, name)
        if binaries.folder and not find_program(name, binaries.folder):
            raise VkwatchError(f"{revision.build.name} has no {name} in {binaries.folder}. With --repo it is built.")
        tools.append(binaries)
    return tools
