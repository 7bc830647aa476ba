"""llama-batched-bench, as a table or as JSONL, and llama-sweep-bench, whose table is nearly the same."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from ....data.model.runs import Subject
from ..llama_bench import setting_text, test_name
from ..rows import Reader, Row, make_row
from ..syntax.cells import parse_count, parse_number, split_at_spaces

# The table's columns, and their names in JSONL.
_COUNTS = {"PP": "pp", "TG": "tg", "B": "pl", "N_KV": "n_kv"}
_TIMES = {"T_PP s": "t_pp", "T_TG s": "t_tg", "T s": "t"}
_SPEEDS = {"S_PP t/s": "speed_pp", "S_TG t/s": "speed_tg", "S t/s": "speed"}
_JSON_NAMES = _COUNTS | _TIMES | _SPEEDS
_SETTINGS = ("n_batch", "n_ubatch", "flash_attn", "is_pp_shared", "is_tg_separate", "n_gpu_layers", "n_threads")


def reader(header: Sequence[str], above: str = "") -> Reader | None:
    names = [_JSON_NAMES.get(cell, cell) for cell in header]
    if not {"pp", "tg", "n_kv", "speed_pp", "speed_tg"} <= set(names):
        return None
    logged = re.findall(r"n_kv_max = .*", above)
    stated = dict(re.findall(r"(\w+) = (-?\w+)", logged[-1])) if logged else {}
    benchmark = "batched-bench" if "pl" in names else "sweep-bench"

    def read(cells: Sequence[Any], decimal: str | None) -> list[Row]:
        fields = stated | dict(zip(names, cells, strict=True))
        prompt, generated = parse_count(fields.pop("pp"), "PP"), parse_count(fields.pop("tg"), "TG")
        settings = {key: text for key in _SETTINGS if (text := setting_text(key, fields.pop(key, None)))}
        if "pl" in fields:
            batch = parse_count(fields.pop("pl"), "B")
            tests = {
                "speed_pp": prompt and f"pp{prompt} (tg{generated}, B={batch})",
                "speed_tg": generated and f"tg{generated} (pp{prompt}, B={batch})",
                "speed": f"pp{prompt}+tg{generated} (B={batch})",
            }
        else:
            depth = parse_count(fields["n_kv"], "N_KV")
            tests = {"speed_pp": test_name(prompt, 0, depth), "speed_tg": test_name(0, generated, depth)}
        speeds = {key: fields.pop(key) for key in tests if key in fields}
        subject = partial(Subject, benchmark=benchmark, unit="t/s", settings=settings)
        measured = [(tests[key], parse_number(speed, key, decimal)) for key, speed in speeds.items() if tests[key]]
        return [make_row(subject(test=str(test)), speed, extra=fields) for test, speed in measured]

    return Reader(f"llama-{benchmark}", read)


def spaced_headers(line: str) -> list[list[str]]:
    return [cells for cells in split_at_spaces(line) if cells[0] == "PP"]
