"""From a repository or a folder of releases to binaries that can be measured."""

from .source import BuildSource, Origin


def open_source(origin: Origin) -> BuildSource:
    """With neither a repository nor binaries, the one revision is whatever is on the PATH."""
    if origin.repo:
        from .repository import Repository  # GitPython is slow to import

        return Repository(origin)
    from .releases import Releases

    return Releases(origin)
