"""Install one conda-forge package in a folder, with no conda: conda_forge.py SPEC FOLDER"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(spec: str, folder: Path) -> None:
    packages = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2]).absolute()))
