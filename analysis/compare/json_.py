"""A comparison and its verdict as `compare --json` prints them."""

from typing import Any

from ...data.model.samples import Sample
from ..memory.copies import projection_json
from ..profile.text import ops_json
from .rows import Comparison, Row
from .thresholds import THRESHOLDS
from .verdict import DeviceVerdict, Verdict


def comparison_json(comparison: Comparison, verdict: Verdict) -> dict[str, Any]:
    return {
        "a": comparison.a._asdict(),
        "b": comparison.b._asdict(),
        "confidence": 1 - THRESHOLDS.false_alarms,
        "margin": comparison.margin,
        "rows": [_row_json(row) for row in comparison.rows],
        "ops": [op for breakdown in comparison.breakdowns for op in ops_json(breakdown)],
        "left_out": [_row_json(Row(a, b, "unknown")) for a, b in comparison.left_out],
        "notes": comparison.notes,
        "verdict": {
            "headline": verdict.headline,
            "devices": [_device_json(device) for device in verdict.devices],
            "untested_classes": verdict.untested,
            "explanations": verdict.explanations,
            "projections": [projection_json(projection) for projection in verdict.projections],
            "notes": verdict.notes,
        },
    }


def _device_json(device: DeviceVerdict) -> dict[str, Any]:
    inference, transfer = (tally and tally.result for tally in (device.inference, device.transfer))
    return device._asdict() | {"result": device.result, "inference": inference, "transfer": transfer}


def _row_json(row: Row) -> dict[str, Any]:
    return row.series.as_json() | {
        "backend": row.series.backend,
        "better": row.series.better,
        "a": _sample_json(row.a),
        "b": _sample_json(row.b),
        "ratio": row.ratio,
        "interval": row.ratio and [row.low, row.high],
        "projected": row.projected,
        "verdict": row.answer,
        "basis": row.basis,
        "simulated": row.simulated,
    }


def _sample_json(sample: Sample | None) -> dict[str, Any] | None:
    if sample is None:
        return None
    failures = sample.failures
    return {
        "build": sample.build.name,
        "commit": sample.build.commit,
        "build_number": sample.build.number,
        "policy": sample.series.policy,
        "driver": sample.series.driver,
        "backend": sample.series.backend,
        "settings": sample.series.settings,
        "value": sample.value,
        "values": sample.values,
        "runs": len(sample.processes),
        "failed_runs": len(failures),
        "set_aside_runs": sample.set_aside,
        "failure": failures[-1].kind if failures else None,
    }
