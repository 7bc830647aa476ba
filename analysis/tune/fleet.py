"""A switch that wins on most devices of a vendor or a driver means that a default of ggml's is wrong for them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...data.model.changes import Change
from ...data.model.devices import device_slug, vendor_name
from ...data.model.series import Series, grouped
from ...data.text import format_change, format_settings, listed
from .thresholds import THRESHOLDS


class WrongDefault(NamedTuple):
    variables: dict[str, str]
    scope: str  # such as "AMD GPUs" or "GPUs under radv"
    changes: list[Change]  # the policy finding of each device
    devices: list[str]  # the kinds of GPU that it wins on
    tried: int  # the kinds in this scope that it was measured on

    @property
    def headline(self) -> str:
        leads = [change.shifts[0] for change in self.changes]
        ratios = [lead.series.measure.speedup(lead.before, lead.after) or 1 for lead in leads]
        gains = " to ".join(dict.fromkeys(format_change(ratio) for ratio in (min(ratios), max(ratios))))
        count = f"{len(self.devices) if len(self.devices) < self.tried else 'each'} of the {self.tried}"
        text = (
            f"{format_settings(self.variables)} wins on {count} {self.scope} that it was measured on "
            f"({listed(self.devices, most=4)}: {gains}), so ggml's default may be wrong for them."
        )
        return f"Simulated: {text}" if any(change.simulated for change in self.changes) else text


def wrong_defaults(changes: Sequence[Change], measured: Callable[[str], Iterable[Series]]) -> list[WrongDefault]:
    """From the confirmed policy findings. `measured` gives the series of a policy, by its name."""
    wins = [
        change for change in changes if change.kind == "policy" and change.state == "confirmed" and change.variables
    ]
    found = []
    for own in grouped(wins, lambda change: frozenset(change.variables.items())).values():
        if len(own) < THRESHOLDS.least_devices:
            continue
        tried = [series for policy in {change.shifts[0].series.policy for change in own} for series in measured(policy)]
        covered: list[set[str]] = []
        for scope in (_vendor, _driver):
            for name, members in grouped(own, lambda change, scope=scope: scope(change.shifts[0].series)).items():
                devices = _kinds(change.shifts[0].series for change in members)
                count = len(devices | _kinds(series for series in tried if scope(series) == name))
                is_most = len(devices) >= THRESHOLDS.least_devices and 2 * len(devices) > count
                if name and is_most and not any({change.id for change in members} <= ids for ids in covered):
                    covered.append({change.id for change in members})
                    found.append(WrongDefault(own[0].variables, name, members, sorted(devices.values()), count))
    return sorted(found, key=lambda finding: -len(finding.devices))


def _kinds(series: Iterable[Series]) -> dict[str, str]:
    """Two cards of one kind are no more evidence of a vendor's habits than one."""
    return {device_slug(one.device): one.device_name for one in series if one.device}


def _vendor(series: Series) -> str | None:
    vendor = vendor_name(series.device_id, series.device)
    return vendor and f"{vendor} GPUs"


def _driver(series: Series) -> str | None:
    return series.driver and f"GPUs under {series.driver}"
