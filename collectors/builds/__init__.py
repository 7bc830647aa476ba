"""From a git repository, a folder of releases or their publisher to binaries that can be measured.

`open_source` gives a `source.BuildSource`, which is a `repository`, a folder of `releases`, or the `official` ones to
download. `choose` reads --rev for any of them, and `tools` finds the programs that a user's command names.
A repository reads its commits with `history`, and makes commits of patches with `variants`. To build one, `builder`
makes a `checkout`, runs one of the `recipes` (from `settings` or the user's `cmake` cache), and keeps the result in
the `cache`, which also holds compiled `shaders`. Others can be built `ahead`, each in a `spare_tree`. `inputs` and
`programs` tell what a built program was made from.
"""

from ...data.errors import VkwatchError
from ..machine.system import find_program
from .source import BuildSource, Origin


def open_source(origin: Origin) -> BuildSource:
    """With neither a repository nor binaries, the one revision is whatever is on the PATH."""
    if origin.repo:
        if not find_program("git"):  # GitPython would fail as it is imported
            raise VkwatchError("A repository needs git, which is not on the PATH. --releases needs none.")
        from .repository import Repository  # GitPython is slow to import

        return Repository(origin)
    if origin.releases:
        from .official.downloads import Downloads  # and so is httpx

        return Downloads(origin)
    from .releases import Releases

    return Releases(origin)
