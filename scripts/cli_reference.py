"""Print docs/cli.md from the commands themselves: .venv/bin/python scripts/cli_reference.py > docs/cli.md"""

from collections import Counter
from collections.abc import Iterator
from inspect import cleandoc
from typing import Any

from typer.main import get_group

from vkwatch.cli.main import COMMANDS, build_app

INTRODUCTION = """\
# Commands

| Exit code | Meaning |
|---|---|
| 0 | Done. That includes importing a crash log, and a bisect that ends in any verdict |
| 1 | A regression or failure was found, where the command gates on it |
| 2 | Bad input, or the job could not be done. That includes a partial import, and a run that failed to measure |
| 130 | Interrupted |

| Variable | Meaning | Default |
|---|---|---|
| `VKWATCH_DB` | The store, where there is no `--db` | in the user's data folder |
| `VKWATCH_CONFIG` | The settings | `vkwatch.toml` here, else in the user's settings folder |
| `VKWATCH_CACHE` | Builds and models | the user's cache folder |
| `VKWATCH_LOCK` | The lock that keeps two jobs from measuring at once | one for the machine |
| `VKWATCH_TOKEN`, `VKWATCH_URL` | A server's token and address | |

Nothing needs `vkwatch.toml`. Its sections are [`build`](collecting.md), [`policies`](policies.md),
[`aliases`](importing.md), [`nightly`](ci.md), [`alerts`](ci.md) and [`serve`](hosting.md#settings)."""
MEASURING = ("run", "compare", "tune", "bisect", "nightly")
EVERYWHERE = ("--db", "--json")


def commands() -> Iterator[tuple[str, Any]]:
    for name in COMMANDS:
        command = get_group(build_app(name)).commands[name]
        inner = getattr(command, "commands", None)
        yield from ((f"{name} {word}", each) for word, each in inner.items()) if inner else [(name, command)]


def row(parameter: Any) -> str:
    names = parameter.opts + parameter.secondary_opts
    if parameter.param_type_name == "argument":
        names = [parameter.metavar or parameter.name.upper()]
    default = parameter.default
    shown = "" if default is None or isinstance(default, bool) else f" Default: {default}."
    meaning = f"{parameter.help or ''}{shown}".replace("|", "\\|")
    return f"| {', '.join(f'`{name}`' for name in names)} | {meaning} |"


def table(rows: list[str]) -> list[str]:
    return ["| Option | Meaning |\n|---|---|\n" + "\n".join(rows)] if rows else []


def main() -> None:
    found = dict(commands())
    rows = {name: [row(parameter) for parameter in command.params] for name, command in found.items()}
    everywhere = [line for line in rows["run"] if line.split("`")[1] in EVERYWHERE]
    uses = Counter(line for name in MEASURING for line in rows[name] if line not in everywhere)
    # A command that words one of them in its own way lists that one too.
    measuring = [line for line, count in uses.items() if count >= len(MEASURING) - 1]
    parts = [INTRODUCTION, "## Common options", *table(everywhere)]
    parts += ["## Measuring options", "`run`, `compare`, `tune`, `bisect` and `nightly` take these.", *table(measuring)]
    for name, command in found.items():
        shared = everywhere + measuring * (name in MEASURING)
        also = [f"`{line.split('`')[1]}`" for line in everywhere if line in rows[name]]
        also += ["the [measuring options](#measuring-options)"] * (name in MEASURING)
        parts += [f"## vkwatch {name}", cleandoc(command.help), *table([r for r in rows[name] if r not in shared])]
        parts += [f"Also: {', '.join(also)}."] if also else []
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
