"""Where a night's runs go, and where a runner with no history finds its own: a server, or a folder of bundles."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ...data.bundle import SUFFIX, BundleError, bundle_bytes, read_bundle
from ...data.errors import VkwatchError
from ...data.model.bisections import Bisection
from ...data.model.record import digest, to_json
from ...data.model.runs import Run
from ...data.privacy import scrub
from ...data.store.database import Store
from ...data.text import counted
from ..sharing.findings import Findings, served_findings, stored_findings
from ..sharing.matching import counterpart
from ..sharing.remote import Remote
from ..sharing.upload import outbox, upload, write_whole

# A build of the usual suite takes about 70 runs on each GPU, and a change is judged against the builds before it.
_BASELINE_BUILDS, _FEWEST_BASELINE_RUNS, _MOST_BASELINE_RUNS = 100, 2000, 10_000


class Destination:
    """The default destination, which leaves the runs in the store.

    Each run is added to the spool before it is stored, and leaves it only for another safe place. So whatever
    stops a night, the next one delivers it, and runs that no night made are never sent.
    """

    def __init__(self, store: Store, name: str = "nowhere") -> None:
        self.store, self.home = store, Path(f"{store.path}.nights", digest(name)[:12])
        self.spool = self.home / f"spool{SUFFIX}"

    def open(self, machine: str) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        if self.spool.exists():  # write it again, since runs added after a half-written one could not be read
            write_whole(self.spool, bundle_bytes(self.spooled()))

    def check(self) -> str:
        """Its name for people. Raises if it would not take a night's runs."""
        return str(self.store.path)

    def spooled(self) -> list[Run]:
        runs: list[Run] = []
        with suppress(FileNotFoundError, BundleError), self.spool.open("rb") as file:
            for run in read_bundle(file):
                runs.append(run)
        return runs

    def baseline(self, machine: str) -> list[Run]:
        return []

    def deliver(self, runs: list[Run], machine: str) -> list[str]:
        """Keep these runs safe, and pass them on with any from earlier nights. Returns the problems."""
        return []

    def describe_delivery(self) -> str | None:
        return None

    def findings(self) -> Findings:
        return stored_findings(self.store)

    def stop_retrying(self) -> None:
        """After an interruption, the night should end quickly."""


class Server(Destination):
    def __init__(self, store: Store, remote: Remote) -> None:
        super().__init__(store, remote.url)
        self.remote, self.sent = remote, 0

    def check(self) -> str:
        if not self.remote.token:
            raise VkwatchError("Set $VKWATCH_TOKEN to a token from `vkwatch token create` on the server.")
        self.remote.request("POST", "/upload", dict, content=bundle_bytes([]))  # which tries the token
        return self.remote.url

    def baseline(self, machine: str) -> list[Run]:
        return latest_runs(self.remote.items("/runs", Run, page_size=500, machine=machine))

    def deliver(self, runs: list[Run], machine: str) -> list[str]:
        result = upload(self.store, self.remote, runs)
        self.sent += result.new_runs
        return result.problems

    def describe_delivery(self) -> str:
        sent = f"Uploaded {counted(self.sent, 'new run')} to {self.remote.url}."
        folder = outbox(self.store, self.remote)
        waiting = f" Unsent runs wait in {folder} for the next night." if any(folder.glob(f"*{SUFFIX}")) else ""
        return sent + waiting

    def findings(self) -> Findings:
        """The server's findings, after sending it the local bisections that it lacks."""
        own, served = stored_findings(self.store), served_findings(self.remote)
        known = {bisection.id: bisection.updated_at for bisection in served.bisections}
        for change in own.changes:
            bisection = own.bisection_of(change)
            is_new = bisection and known.get(bisection.id) != bisection.updated_at
            if bisection and is_new and (theirs := counterpart(change, served.changes)):
                sent, headers = _scrubbed(replace(bisection, change=theirs.id)), {"Content-Type": "application/json"}
                self.remote.request("POST", "/bisections", dict, content=to_json(sent), headers=headers)
                served.bisections.append(sent)
        return served

    def stop_retrying(self) -> None:
        self.remote.retries = 0


class Folder(Destination):
    """Bundles as FOLDER/MACHINE/TIME-ID.vkw.

    The folder may be a checkout that is thrown away unless a later job commits it. So each bundle is also kept
    beside the store, until another night finds it there.
    """

    def __init__(self, store: Store, path: Path) -> None:
        if not path.is_dir():
            raise VkwatchError(f"--history takes a folder, and {path} is not one.")
        super().__init__(store, "folder")
        self.path, self.waiting, self.written = path, self.home / "waiting", 0

    def check(self) -> str:
        return str(self.path)

    def open(self, machine: str) -> None:
        super().open(machine)
        self.waiting.mkdir(exist_ok=True)
        for bundle in self.waiting.glob(f"*{SUFFIX}"):
            if (self._folder_of(machine) / bundle.name).exists():
                bundle.unlink()

    def baseline(self, machine: str) -> list[Run]:
        return latest_runs(self._newest_first(machine))

    def deliver(self, runs: list[Run], machine: str) -> list[str]:
        if runs:
            name = f"{runs[0].started_at:%Y%m%dT%H%M%SZ}-{digest([run.id for run in runs])[:8]}{SUFFIX}"
            write_whole(self.waiting / name, bundle_bytes(runs))
        try:
            for bundle in self.waiting.glob(f"*{SUFFIX}"):
                if not (target := self._folder_of(machine) / bundle.name).exists():
                    target.parent.mkdir(exist_ok=True)
                    write_whole(target, bundle.read_bytes())
                    self.written += 1
        except OSError as error:
            return [f"Cannot write to {self.path}: {error}. The next night will try again."]
        return []

    def describe_delivery(self) -> str:
        return f"Added {counted(self.written, 'bundle')} to {self.path}."

    def _newest_first(self, machine: str) -> Iterator[Run]:
        for bundle in sorted(self._folder_of(machine).glob(f"*{SUFFIX}"), reverse=True):
            with bundle.open("rb") as file:
                try:
                    yield from reversed([run for run in read_bundle(file) if run.machine == machine])
                except BundleError as error:
                    raise VkwatchError(f"{bundle}: {error}") from error

    def _folder_of(self, machine: str) -> Path:
        return self.path / re.sub(r"[^A-Za-z0-9_-]", "_", machine)


def latest_runs(newest_first: Iterable[Run]) -> list[Run]:
    """Enough of them for a baseline, oldest first. The builds that a bisect visited do not count as history."""
    runs, builds = [], set()
    for run in islice(newest_first, _MOST_BASELINE_RUNS):
        if run.purpose == "history":
            builds.add(run.build.name)
        if len(builds) > _BASELINE_BUILDS and len(runs) >= _FEWEST_BASELINE_RUNS:
            break
        runs.append(run)
    return runs[::-1]


def _scrubbed(bisection: Bisection) -> Bisection:
    return replace(
        bisection,
        subject=scrub(bisection.subject),
        headline=scrub(bisection.headline),
        markdown=bisection.markdown and scrub(bisection.markdown),
        notes=tuple(map(scrub, bisection.notes)),
        probes=tuple(replace(probe, skipped=probe.skipped and scrub(probe.skipped)) for probe in bisection.probes),
    )
