"""Install a Python for Windows, with pytest and vkwatch's libraries, from Linux: wine_python.py FOLDER"""

import asyncio
import subprocess
import sys
import tomllib
from pathlib import Path

import rattler

CHECKOUT = Path(__file__).absolute().parents[1]
ONLY_ON_WINDOWS = ["colorama", "tzdata"]  # pip reads the libraries' conditions for the system that it runs on


async def install_python(folder: Path) -> None:
    packages = await rattler.solve(["conda-forge"], ["python 3.11.*"], platforms=["win-64", "noarch"])
    await rattler.install(packages, folder, platform=rattler.Platform("win-64"), show_progress=False)


def install_libraries(folder: Path) -> None:
    libraries = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    windows = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:", f"--target={folder}"]
    subprocess.run([*pip, *windows, "pytest", *libraries, *ONLY_ON_WINDOWS], check=True)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    asyncio.run(install_python(target))
    install_libraries(target / "libraries")
