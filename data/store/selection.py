"""Which part of the store a question is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from ..model.runs import Build
from .database import Store, naive_utc

Clause = tuple[str, list[object]]

# The fields of a Selection that users can set, on the command line and in the API.
FILTERS = ("machine", "device", "backend", "driver", "policy", "benchmark", "model", "test", "build")
_CURRENT_IDS = (
    "SELECT coalesce(successor, id) FROM unnest(?::VARCHAR[]) AS asked(id) LEFT JOIN former_series USING (id)"
)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Every field that is set must match. `device` and `model` match any part of the name; case never matters."""

    machine: str | None = None
    device: str | None = None
    backend: str | None = None
    driver: str | None = None
    policy: str | None = None
    benchmark: str | None = None
    model: str | None = None
    test: str | None = None
    series: Sequence[str] | None = None  # ids, of now or of earlier
    build: str | None = None  # b4678, a hash or a label
    runs: Sequence[str] | None = None
    job: str | None = None
    uploader: str | None = None  # any of a run's senders
    since: datetime | None = None  # when it was received, from that sender if one is given

    def on_series(self) -> Clause:
        """A condition on the table `series`."""
        whole = ("machine", "driver", "policy", "test")
        return _all_of(
            *((f"lower(series.{name}) = lower(?)", getattr(self, name)) for name in whole),
            ("lower(?) IN (lower(series.benchmark), replace(series.benchmark, 'test-backend-', ''))", self.benchmark),
            ("lower(series.record->>'backend') = lower(?)", self.backend),
            ("contains(lower(series.device), lower(?))", self.device),
            ("contains(lower(series.model), lower(?))", self.model),
            (f"series.id IN ({_CURRENT_IDS})", self.series and list(self.series)),
        )

    def on_runs(self) -> Clause:
        """A condition on the table `runs`."""
        since = self.since and naive_utc(self.since)
        sent, values = _all_of(("uploader = ?", self.uploader), ("stored_at >= ?", since))
        if self.uploader is not None:
            sent = f"runs.id IN (SELECT run FROM receipts WHERE {sent})"
        condition, parameters = _all_of(
            ("runs.id IN (SELECT unnest(?::VARCHAR[]))", self.runs and list(self.runs)),
            ("runs.job = ?", self.job),
        )
        return f"{condition} AND {sent}", parameters + values

    def on_points(self) -> Clause:
        """A condition on the view `points`."""
        parts = [
            ("series_key", "series", self.on_series()),
            ("run_key", "runs", self.on_runs()),
            ("build_key", "builds", build_clause(self.build) if self.build else ("true", [])),
        ]
        used = [(f"points.{key} IN (SELECT key FROM {table} WHERE {sql})", p) for key, table, (sql, p) in parts if p]
        return " AND ".join(sql for sql, _ in used) or "true", [value for _, values in used for value in values]


def selected_builds(store: Store, selection: Selection) -> dict[Build, Build]:
    """Each build as the selected runs reported it, and as the store knows it from all reports."""
    condition, parameters = selection.on_points()
    query = f"""
        SELECT reported.record, builds.record FROM reported_builds AS reported JOIN builds ON builds.key = build_key
        WHERE reported.key IN (SELECT reported_build_key FROM points WHERE {condition}) ORDER BY reported.key
    """
    decode = msgspec.json.Decoder(Build).decode
    with store.session() as connection:
        return {decode(reported): decode(known) for reported, known in connection.execute(query, parameters).fetchall()}


def build_clause(name: str) -> Clause:
    """A condition on the table `builds`. A number or a hash never selects the variants that are based on it."""
    number = re.fullmatch(r"b?(\d{1,18})", name)
    # b4678 is valid hexadecimal too, but nobody means it as a hash.
    commit = name.lower() if re.fullmatch(r"(?!b\d{1,5}$)[0-9a-fA-F]{6,64}", name) else None
    return (
        "(builds.label = ? OR builds.name = ? OR builds.label IS NULL AND "
        "(builds.number = ? OR starts_with(builds.commit, ?) OR starts_with(?, builds.commit)))",
        [name, name, number and int(number[1]), commit, commit],
    )


def _all_of(*conditions: tuple[str, object]) -> Clause:
    used = [(sql, value) for sql, value in conditions if value is not None]
    return " AND ".join(sql for sql, _ in used) or "true", [value for _, value in used]
