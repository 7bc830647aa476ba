import ast
import subprocess
import sys
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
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


def modules():
    """Every source file by its module's name."""
    paths = (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py"))
    names = {path: ".".join(["vkwatch", *path.relative_to(ROOT).with_suffix("").parts]) for path in paths}
    return {name.removesuffix(".__init__"): path for path, name in names.items()}


def import_graph():
    known = modules()
    return {
        module: {name if name in known else name.rpartition(".")[0] for name in imports(path)} & known.keys() - {module}
        for module, path in known.items()
    }


def test_no_modules_import_each_other_in_a_cycle():
    graph = import_graph()
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_no_packages_of_a_layer_import_each_other_in_a_cycle():
    graph = defaultdict(set)
    for module, imported in import_graph().items():
        package = tuple(module.split(".")[:3])
        graph[package] |= {tuple(name.split(".")[:3]) for name in imported} - {package}
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_every_package_says_what_it_is_for():
    packages = [path for path in modules().values() if path.name == "__init__.py"]
    assert [path for path in packages if not ast.get_docstring(ast.parse(path.read_text(encoding="utf-8")))] == []


def test_only_the_store_speaks_to_duckdb():
    users = {path.parent for path in modules().values() if "duckdb" in imports(path)}
    assert users == {ROOT / "data/store"}
    assert offenders("data/model", ["vkwatch.data.store."]) == []


def test_analysis_does_no_input_or_output():
    assert offenders("analysis", ["duckdb.", "git.", "httpx.", "subprocess.", "vkwatch.data.store."]) == []


def test_the_report_does_not_need_streamlit():
    for package in ("figures", "components", "report"):
        assert offenders(f"dashboard/{package}", ["streamlit."]) == []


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


def test_changes_loads_numpy_only_once_there_is_something_to_analyse():
    script = "import sys, vkwatch.cli.changes; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
