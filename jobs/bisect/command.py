"""Commands that bisect a change or compare two builds on any machine. They need no store, so they spell all out."""

import re
import shlex
from collections.abc import Iterator

from ...analysis.memory.policies import POLICIES
from ...analysis.memory.switches import as_ggml_reads
from ...collectors.benchmarks import BENCHMARKS, SERIES_NAMES
from ...collectors.benchmarks.command import WALL_TIME
from ...collectors.machine.system import shell_command
from ...collectors.models.files import RANDOM, SLICE
from ...collectors.readers.llama_bench import FIRST_BUILD
from ...data.model.changes import Change
from ...data.model.flags import setting_words
from ...data.model.profiles import PROFILE
from ...data.model.runs import Build, Failure, Model, Policy, Run
from ...data.model.series import Series
from ...data.store.database import Store
from ...data.store.queries import newest_runs
from ...data.store.selection import Selection
from ..measure.points import Point


def bisect_command(store: Store, change: Change) -> str | None:
    """To paste in a checkout or, where both ends are releases, anywhere. None if there are no commits to search."""
    shift = change.shifts[0]
    runs = newest_runs(store, Selection(series=[shift.series.id]), 1)
    if change.kind == "policy" or change.start == change.end or not runs:
        return None
    return command_for(change.start or shift.start, change.end, shift.series, runs[0], change.failure)


def command_for(good: Build | None, bad: Build, series: Series, run: Run, failure: Failure | None) -> str | None:
    """`run` is any of the series. A model of the user's own is named by its file, to be found in the current folder."""
    bench = SERIES_NAMES.get(series.benchmark, series.benchmark)
    benchmark = BENCHMARKS.get("llama-bench" if bench == "placement" else bench)
    if bench == "ops" and series.test and not _op(series.test):
        return None
    ends = {"--good": good, "--bad": bad}
    names = {option: _revision(build, series) for option, build in ends.items() if build}
    if not (benchmark and benchmark.uses_build) or not all(names.values()):
        return None
    words = ["vkwatch", "bisect"]
    for option, name in names.items():
        words += [option, name or ""]
    if benchmark.uses_model and series.model_facts:
        words += ["--model", _model(series.model_facts)]
    words += policy_option(run.policy)
    if failure:
        words += ["--signature", failure.signature]
        words += ["--check-output"] if failure.kind == "wrong_output" and benchmark.check else []
    return shell_command([*words, *_workload(series, run, is_failure=failure is not None)])


def compare_command(good: Build, bad: Build, point: Point, run: Run, model: Model | None) -> str:
    """For llama-bench, its profiles and test-backend-ops. It writes a slice or a file of cases again where it runs."""
    workload, in_checkout = point.workload, point.source.origin.repo
    sides = (build.short_commit if in_checkout and build.short_commit else build.name for build in (good, bad))
    options = {
        "--bench": None if workload.bench == "llama-bench" else workload.bench,
        "--op": workload.op,
        "--model": _model(model) if model else workload.model,
        "--test": ",".join(workload.tests),
    }
    words = ["vkwatch", "compare", *sides, *policy_option(run.policy)]
    words += [word for option, value in options.items() if value for word in (option, value)]
    words += ["--quick"] if workload.quick else []
    flags = [*setting_words(workload.settings), *workload.arguments]
    return shell_command([*words, "--", *flags] if flags else words)


def _revision(build: Build, series: Series) -> str | None:
    """A release's name serves both in a checkout and outside one. Other projects' commits have only a hash."""
    if build.label:
        return None
    is_release = series.benchmark != "command" and (build.number or 0) >= FIRST_BUILD
    return build.name if is_release or (build.number is not None and not build.commit) else build.commit


def built_in_model(model: Model) -> str | None:
    """Its name for --model, if any vkwatch can write it."""
    if model.slice:
        from ...collectors.models.slices.catalog import MODELS  # gguf is slow to import

        return SLICE + model.slice.model if model.slice.model in MODELS else None
    size = re.fullmatch(r"random-weights-(\w+)\.gguf", model.file or "")
    return size and RANDOM + size[1]


def _model(model: Model) -> str:
    return built_in_model(model) or (f"{SLICE}{model.slice.model}.gguf" if model.slice else model.file or "MODEL.gguf")


def _op(case: str) -> str | None:
    """The --op for one case. The program's own go by their names, and one from a file has to be written again."""
    if "sources=" not in case:
        return case
    from ...collectors.benchmarks.ops.cases import shape_option  # gguf is slow to import

    return shape_option(case)


def policy_option(policy: Policy) -> list[str]:
    if not policy.variables:
        return []
    if POLICIES.get(policy.name) == policy:
        return ["--policy", policy.name]
    name = "own" if policy.name in POLICIES else policy.name
    variables = as_ggml_reads(policy.variables)  # a stored run may have a switch at 0, which --policy refuses
    return ["--policy", f"{name}:{','.join(f'{variable}={value}' for variable, value in variables.items())}"]


def _workload(series: Series, run: Run, is_failure: bool) -> Iterator[str]:
    test, settings = series.test or "", series.settings
    if series.benchmark == "command":
        yield from ("--command", run.command or test)
        if any(WALL_TIME in measurement.extra for measurement in run.measurements):
            yield "--wall-time"
            return
        yield from ("--metric", settings["metric"]) if "metric" in settings else ()
        yield from ("--unit", series.unit) if series.unit else ()
        yield from ["--lower-is-better"] if series.better == "lower" else ()
    elif SERIES_NAMES.get(series.benchmark) == "ops":
        yield from ("--bench", "ops", *(("--op", op) if (op := _op(test)) else ()))
    elif series.benchmark == "server":
        yield from ("--bench", "server", "--prompt-tokens", settings.get("prompt", "512"))
        yield from ("--reply-tokens", settings.get("reply", "128"), *(() if is_failure else ("--track", test)))
        yield from ("--", *shlex.split(settings["arguments"])) if "arguments" in settings else ()
    else:
        if series.benchmark not in ("llama-bench", "placement"):
            yield from ("--bench", series.benchmark)
        if test and (series.benchmark == PROFILE or not series.op):
            yield from ("--track" if series.benchmark == "placement" else "--test", test.replace(" @ ", "@"))
        yield from ("--size", str(series.size_bytes)) if series.size_bytes else ()
        yield from ("--op", series.op) if series.op else ()
        yield from ("--", *flags) if (flags := setting_words(settings)) else ()
