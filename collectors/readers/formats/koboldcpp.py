"""koboldcpp's --benchmark, as it prints and as its CSV. Each version is a variant, outside llama.cpp's history."""

import re
from collections.abc import Sequence
from typing import Any

from ....data.model.runs import Build, Model, Subject
from ....data.model.test_names import Tokens
from ..llama_bench import setting_text
from ..rows import Origin, Reader, Row, make_row
from ..syntax.cells import BadRow, parse_count, parse_name, parse_number, quoted

_NAMES = "Flags|Timestamp|Backend|Layers|Model|MaxCtx|GenAmount|(?:Processing|Generation|Total)(?:Time|Speed)|Output"
_FIELD = re.compile(rf"\W{{0,4}}({_NAMES}): *(.{{0,1000}})")
_READ = (
    "Flags",
    "Timestamp",
    "Backend",
    "Layers",
    "Model",
    "MaxCtx",
    "GenAmount",
    "ProcessingSpeed",
    "GenerationSpeed",
)
_SPELLINGS = {name.lower(): name for name in _READ}
_VERSION = re.compile(r"(?:Benchmark Completed - v|KoboldCpp - Version )([\w.-]{1,40})")
_FLAGS = {"FlashAttention": "flash_attn", "Threads": "n_threads", "BlasBatchSize": "n_batch", "BatchSize": "n_batch"}
_BACKENDS = {"vulkan": "Vulkan", "cublas": "CUDA", "hipblas": "ROCm", "clblast": "OpenCL"}


class BenchmarkPrintout:
    """Gathers the lines of a block, which its generation speed completes."""

    def __init__(self) -> None:
        self.version: str | None = None
        self.fields: dict[str, str] = {}

    def __call__(self, line: str) -> dict[str, Any] | None:
        if version := _VERSION.search(line[:200]):
            self.version = version[1]
            return {}
        if not (field := _FIELD.match(line)):
            return None
        self.fields[field[1]] = field[2].strip()
        if field[1] != "GenerationSpeed":
            return {}
        block, self.fields = self.fields, {}
        return {"Version": self.version, "ProcessingSpeed": None} | block


def reader(header: Sequence[str], _above: str = "") -> Reader | None:
    respelled = [_SPELLINGS.get(re.sub(r"[\W_]", "", name.lower()), name) for name in header]
    header = respelled if "MaxCtx" in respelled else header  # other tables have columns such as "Processing speed" too
    if not {"ProcessingSpeed", "GenerationSpeed"} <= set(header):
        return None

    def read(cells: Sequence[Any], decimal: str | None) -> list[Row]:
        fields = {name: str(cell) for name, cell in zip(header, cells, strict=True) if cell}
        if not re.search(r"\d", fields.get("Timestamp", "0")):
            raise BadRow(f"{quoted(fields['Timestamp'])} is no time")  # a spreadsheet's totals
        tests = {"ProcessingSpeed": "pp", "GenerationSpeed": "tg"}
        if "MaxCtx" in fields and "GenAmount" in fields:
            context, generated = (parse_count(fields[name], name) for name in ("MaxCtx", "GenAmount"))
            if 0 < generated < context:  # the prompt fills all the rest
                prompt = context - generated
                tests = {
                    "ProcessingSpeed": Tokens(prompt, 0).name,
                    "GenerationSpeed": Tokens(0, generated, prompt).name,
                }
        flags = re.findall(r"(\w{1,60})=(\[[^]]*\]|\S+)", fields.get("Flags", ""))
        stated = {_FLAGS.get(name) or str(name): value for name, value in flags} | {
            "n_gpu_layers": fields.get("Layers")
        }
        settings = {name: text for name, value in stated.items() if (text := setting_text(name, value))}
        settings = {
            name: text for name, text in settings.items() if name in _FLAGS.values() or text not in ("0", "None")
        }
        library, label = fields.get("Backend", "").lower(), parse_name(fields.get("Model"))
        backend = next((name for word, name in _BACKENDS.items() if word in library), "CPU" if library else None)
        origin = Origin(Build(label=parse_name(f"koboldcpp {fields['Version']}")) if "Version" in fields else Build())
        model = Model(label=label) if label else None
        return [
            make_row(
                Subject(benchmark="koboldcpp", test=test, unit="t/s", backend=backend, model=model, settings=settings),
                parse_number(fields[name].removesuffix("T/s"), name, decimal),
                origin,
                time=fields.get("Timestamp"),
            )
            for name, test in tests.items()
            if name in fields
        ]

    return Reader("koboldcpp", read, in_log=True)
