"""Identical boxes that both go by their hardware's name: the first keeps it, and the others get their full names."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..model.runs import Run
from .database import Store

_INSTALLATION = "environments.record->>'$.fingerprint.installation'"


def tell_twins_apart(store: Store, runs: Iterable[Run]) -> Iterator[Run]:
    """The runs, each under the name that this store has for its box. A name that the user chose is left alone."""
    holders: dict[str, str] = {}
    for run in runs:
        full_name = run.environment.fingerprint and run.environment.fingerprint.installation
        if full_name and full_name.rpartition("-")[0] == run.machine:
            if run.machine not in holders:
                holders[run.machine] = holder_of(store, run.machine) or full_name
            if holders[run.machine] != full_name:
                run = replace(run, machine=full_name)
        yield run


def has_untagged_results(store: Store, hardware: str) -> bool:
    """Whether runs were measured into this store under that name, by a version that drew no tag."""
    if not store.path.exists():
        return False
    with store.session() as connection:
        found = connection.execute(
            f"""
            SELECT 1 FROM runs JOIN environments ON environments.key = environment_key
            WHERE machine = ? AND uploader IS NULL AND ({_INSTALLATION}) IS NULL LIMIT 1
            """,
            [hardware],
        )
        return bool(found.fetchall())


def holder_of(store: Store, hardware: str) -> str | None:
    """The full name of the box that goes by this hardware's name in this store."""
    if not store.path.exists():
        return None
    with store.session() as connection:
        [(first,)] = connection.execute(
            f"""
            SELECT arg_min({_INSTALLATION}, runs.key) FROM runs JOIN environments ON environments.key = environment_key
            WHERE machine = ?
            """,
            [hardware],
        ).fetchall()
    return first
