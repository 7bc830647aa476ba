import ast
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ["cli", "dashboard", "jobs", "collectors", "analysis", "data"]


def imports(path):
    """The absolute name of everything that a source file imports."""
    package = ["vkwatch", *path.relative_to(ROOT).parent.parts]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def offenders(folder, banned):
    sources = list((ROOT / folder).rglob("*.py"))
    assert sources
    return [(path.name, name) for path in sources for name in imports(path) if f"{name}.".startswith(tuple(banned))]


def test_a_folder_imports_only_from_those_below_it():
    for depth, layer in enumerate(LAYERS):
        assert offenders(layer, [f"vkwatch.{above}." for above in LAYERS[:depth]]) == []


def test_analysis_does_no_input_or_output():
    assert offenders("analysis", ["duckdb.", "git.", "httpx.", "subprocess.", "vkwatch.data.store."]) == []


def test_figures_do_not_need_streamlit():
    assert offenders("dashboard/figures", ["streamlit."]) == []


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    assert sorted(listed) == sorted(".".join(["vkwatch", *folder.parts]) for folder in folders)


def test_help_loads_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vkwatch.cli.main", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "bisect" in shown.stdout
    assert "typer" in loaded
    assert not loaded & {"streamlit", "duckdb", "numba", "numpy"}
