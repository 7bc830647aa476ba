"""Compare a build's logits with those that the CPU computes, for a prompt and for one token at a time.

Two healthy kernels round differently, and a model with experts then picks another for some tokens. So a build is judged
by its better tokens, which any real fault spoils as well. benchmarks/output_check.py measures both sides of the limit.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from ....data.config import cache_path
from ....data.model.record import digest
from ....data.model.runs import Model
from ....data.model.series import USUAL_SETTINGS
from ..trial import Trial, Unsupported
from .perplexity import SETTINGS, Job, Logits, compute

LIMIT = 0.03  # for the error that three tokens in four exceed
TRAINED_LIMIT = 0.15  # the same for a real model, whose few large activations round worse
GARBAGE = 0.75  # for the error that one token in ten exceeds. Zeros have an error of 1, and unrelated logits of 2

_NARROW = 1024  # an embedding's length
_EXACT_CACHES = ("f16", "bf16", "f32")
_LONGEST_PROMPT = 2048
_SHORT_TEXT = 32  # tokens, for generation, and for a prompt on a software device


class Difference(NamedTuple):
    """Errors of tokens. Each is a mean square, as a share of how much the reference varies from token to token."""

    usual: float
    high: float
    usual_limit: float = LIMIT
    high_limit: float = GARBAGE

    @property
    def is_wrong(self) -> bool:
        return not (self.usual <= self.usual_limit and self.high <= self.high_limit)  # so NaN is wrong


class Reading(NamedTuple):
    job: Job
    difference: Difference
    reference: str  # the build that computed it

    @property
    def path(self) -> str:
        return "generation" if self.job.batch == 1 else "prompts"


def jobs_for(trial: Trial, settings: Mapping[str, str]) -> list[Job]:
    """They do not depend on the tests, so that a bisect of one test meets the fault that the whole suite met."""
    usual = USUAL_SETTINGS | {"n_gpu_layers": "999"}
    unusual = {name: settings[name] for name in SETTINGS if settings.get(name, usual[name]) != usual[name]}
    batch = min(int(settings.get(name, usual[name])) for name in ("n_batch", "n_ubatch"))
    if all(gpu.kind == "cpu" for gpu in trial.gpus):
        tokens = _SHORT_TEXT
    elif trial.workload.quick:
        tokens, _ = trial.workload.default_tokens
    else:
        tokens = min(max(batch, trial.workload.default_tokens[0]), _LONGEST_PROMPT)
    return [Job(tokens, min(batch, tokens), unusual), Job(_SHORT_TEXT, 1, unusual)]


def difference(logits: Logits, reference: Logits) -> Difference:
    """With random weights, most of a logit is the same for every token. That part would hide a fault, so it goes."""
    found, expected = (_centred(one.values) for one in (logits, reference))
    with np.errstate(all="ignore"):
        errors = np.mean((found - expected) ** 2, axis=1) / np.mean(expected**2)
        return Difference(*np.quantile(errors, [0.25, 0.9]).tolist())


class Checker:
    """Keeps the references. One in the cache can clear a build, but only one that is computed now can accuse it."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self.changed: dict[str, str] = {}  # by model, a sentence, where two builds disagree on the CPU
        self._computed: dict[str, Logits] = {}

    def check(self, trial: Trial, jobs: list[Job], judges: Callable[[], Iterator[Trial]]) -> list[Reading]:
        """The first of the `judges` that can do so computes the reference. Raises `Unsupported`."""
        # One at a time, since NVIDIA's driver does not let two running processes share its cache of shaders.
        return [self._judge(trial, job, compute(trial, job), judges) for job in jobs]

    def _judge(self, trial: Trial, job: Job, logits: Logits, judges: Callable[[], Iterator[Trial]]) -> Reading:
        exact = Job(job.tokens, job.tokens, {}, on_cpu=True)
        caches = {name: job.settings[name] for name in ("type_k", "type_v") if name in job.settings}
        if all(kind in _EXACT_CACHES for kind in caches.values()):
            caches = {}
        wanted = [exact, exact._replace(settings=caches | {"flash_attn": "1"})] if caches else [exact]

        def reading(references: list[Logits], name: str) -> Reading:
            # Rounding to a few bits magnifies small differences, but to no more than the rounding costs on the CPU.
            allowance = 2 * difference(references[-1], references[0]).usual
            usual, high, *_ = difference(logits, references[-1])
            return Reading(job, Difference(usual, high, _limit(trial) + allowance, GARBAGE + allowance), name)

        cached = [found for one in wanted if (found := _load(_file(trial, one))) and _is_alike(found[0], logits)]
        if len(cached) == len(wanted):
            result = reading([reference for reference, _ in cached], cached[0][1])
            if not result.difference.is_wrong:
                return result
        problem = Unsupported("it gave other tokens on the CPU")
        for judge in judges():
            try:
                references = [self._compute(judge, one) for one in wanted]
            except Unsupported as reason:
                problem = reason
                continue
            if _is_alike(references[0], logits):
                return reading(references, judge.build_name)
        raise problem

    def _compute(self, judge: Trial, job: Job) -> Logits:
        assert judge.model
        file, name = _file(judge, job), judge.build_name
        if (key := digest([str(file), str(judge.binaries.folder)])) not in self._computed:
            model = judge.model.facts.label or judge.model.path.name
            self.say(f"Computing reference logits of {model} on the CPU. Later checks reuse them.")
            logits = compute(judge, job)
            if not (np.isfinite(logits.values).all() and _centred(logits.values).any()):
                raise Unsupported("this model has no usable logits even on the CPU")
            earlier = _load(file)
            if earlier and _is_alike(earlier[0], logits) and difference(logits, earlier[0]).is_wrong:
                self.changed[model] = f"Even on the CPU, {name} and {earlier[1]} compute different logits for {model}."
            _save(file, logits, name)
            self._computed[key] = logits
        return self._computed[key]


def _limit(trial: Trial) -> float:
    """With random weights, both rounding and a layer's effect on the logits are smaller in a narrow model."""
    facts = trial.model.facts if trial.model else Model()
    if not facts.random_weights:
        return TRAINED_LIMIT
    return LIMIT * min(1, facts.shapes.embedding / _NARROW) if facts.shapes else LIMIT


def _centred(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        rows = values.astype(np.float64) - values.mean(axis=1, keepdims=True)
        return rows - rows.mean(axis=0)


def _is_alike(reference: Logits, logits: Logits) -> bool:
    """Builds can read one text as different tokens."""
    return np.array_equal(reference.tokens, logits.tokens) and reference.values.shape == logits.values.shape


def _file(trial: Trial, job: Job) -> Path:
    return cache_path() / "logits" / f"{digest([trial.model and trial.model.facts.digest, job])}.npz"


def _load(file: Path) -> tuple[Logits, str] | None:
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as saved:
        return Logits(saved["tokens"], saved["values"]), str(saved["build"])
    return None


def _save(file: Path, logits: Logits, build: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=file.parent) as folder:  # so that no half-written file is left
        np.savez(Path(folder, file.name), tokens=logits.tokens, values=logits.values, build=build)
        Path(folder, file.name).replace(file)
