"""From a git repository or a folder of releases to binaries that can be measured.

`open_source` gives a `source.BuildSource`, which is `releases` or a `repository`. `choose` reads --rev for either.
A repository reads its commits with `history`, and makes commits of patches with `variants`. To build one, `builder`
makes a `checkout`, runs one of the `recipes` (from `settings` or the user's `cmake` cache), and keeps the result in
the `cache`. `inputs` and `programs` tell what a built program was made from.
"""

from .source import BuildSource, Origin


def open_source(origin: Origin) -> BuildSource:
    """With neither a repository nor binaries, the one revision is whatever is on the PATH."""
    if origin.repo:
        from .repository import Repository  # GitPython is slow to import

        return Repository(origin)
    from .releases import Releases

    return Releases(origin)
