"""Measure one point once. Collecting, confirming, comparing and bisecting all come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..collectors.builds.source import BuildSource, Revision
from ..collectors.workload import Workload
from ..data.hardware import Fingerprint, Gpu
from ..data.runs import Policy, Purpose, Run
from ..data.series import Series
from ..data.store import Store


@dataclass(frozen=True, kw_only=True)
class Point:
    """All that one process depends on. `dataclasses.replace` moves it to another revision or policy."""

    workload: Workload
    source: BuildSource
    revision: Revision
    policy: Policy
    gpu: Gpu | None


class Measurer:
    """`with measurer:` keeps other jobs off the machine throughout; otherwise each call does so for itself."""

    fingerprint: Fingerprint
    machine: str

    def __init__(
        self,
        store: Store,
        *,
        machine: str | None = None,
        out: Path | None = None,
        say: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.store, self.out, self.say = store, out, say

    def __enter__(self) -> "Measurer":
        raise NotImplementedError

    def __exit__(self, *error: object) -> None:
        raise NotImplementedError

    def devices(self, workload: Workload, names: Sequence[str] = ()) -> list[Gpu | None]:
        """The devices with these indices or names, else all that the workload should be measured on."""
        raise NotImplementedError

    def measure(self, point: Point, *, purpose: Purpose = "history", job: str | None = None) -> Run:
        """Build if need be, warm up the first time, run one process and store it. Raises trial.Unsupported."""
        raise NotImplementedError

    def is_cached(self, point: Point) -> bool:
        """Whether measuring it needs no build."""
        raise NotImplementedError

    def recall(self, series: Sequence[Series]) -> list[Point]:
        """The fewest points that measure these series again, each at the revision last measured.

        Series that this machine did not measure are left out.
        """
        raise NotImplementedError
