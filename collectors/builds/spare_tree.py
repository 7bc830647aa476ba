"""spare_tree ORIGIN TARGET COMMIT TREE: the process in which `ahead` has one commit built."""

import sys

import msgspec

from .repository import Repository
from .source import Origin


def main(origin: str, target: str, commit: str, tree: str) -> None:
    repository = Repository(msgspec.json.decode(origin, type=Origin), spare_tree=int(tree))
    repository.prepare(repository.resolve(commit), target)


if __name__ == "__main__":
    main(*sys.argv[1:])
