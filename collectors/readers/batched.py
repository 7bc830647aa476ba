"""llama-batched-bench, as a table or as JSONL, and llama-sweep-bench, whose table is nearly the same."""

import re
from collections.abc import Sequence
from typing import Any

from ...data.model.runs import Subject
from .cells import count, number
from .llama_bench import setting_text, test_name
from .rows import Reader, Row, make_row

_JSON_NAMES = {
    "PP": "pp", "TG": "tg", "B": "pl", "N_KV": "n_kv", "T_PP s": "t_pp", "S_PP t/s": "speed_pp", "T_TG s": "t_tg",
    "S_TG t/s": "speed_tg", "T s": "t", "S t/s": "speed",
}  # fmt: skip
_SETTINGS = ("n_batch", "n_ubatch", "flash_attn", "is_pp_shared", "is_tg_separate", "n_gpu_layers", "n_threads")


def batched_reader(header: Sequence[str], above: str = "") -> Reader | None:
    names = [_JSON_NAMES.get(cell, cell) for cell in header]
    if not {"pp", "tg", "n_kv", "speed_pp", "speed_tg"} <= set(names):
        return None
    logged = re.findall(r"n_kv_max = .*", above)
    stated = dict(re.findall(r"(\w+) = (-?\w+)", logged[-1])) if logged else {}
    benchmark = "batched-bench" if "pl" in names else "sweep-bench"

    def read(cells: Sequence[Any], decimal: str | None) -> list[Row]:
        fields = stated | dict(zip(names, cells, strict=True))
        prompt, generated = count(fields.pop("pp"), "PP"), count(fields.pop("tg"), "TG")
        settings = {key: text for key in _SETTINGS if (text := setting_text(key, fields.pop(key, None)))}
        if "pl" in fields:
            batch = count(fields.pop("pl"), "B")
            tests = {
                "speed_pp": prompt and f"pp{prompt} (tg{generated}, B={batch})",
                "speed_tg": generated and f"tg{generated} (pp{prompt}, B={batch})",
                "speed": f"pp{prompt}+tg{generated} (B={batch})",
            }
        else:
            depth = count(fields["n_kv"], "N_KV")
            tests = {"speed_pp": test_name(prompt, 0, depth), "speed_tg": test_name(0, generated, depth)}
        speeds = {key: fields.pop(key) for key in tests if key in fields}
        return [
            make_row(
                Subject(benchmark=benchmark, test=test, unit="t/s", settings=settings),
                number(speed, key, decimal),
                extra=fields,
            )
            for key, speed in speeds.items()
            if (test := tests[key])
        ]

    return Reader(f"llama-{benchmark}", read)
