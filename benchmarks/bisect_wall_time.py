"""Time `git bisect run` against `vkwatch bisect` on a checkout of llama.cpp or ggml that you have configured.

    bisect_wall_time.py git cold history --repo DIR --good b4498 --bad b4698 --model M.gguf --work DIR
    bisect_wall_time.py git releases --repo DIR --mirror URL --good b8224 --bad b9222 --model slice:llama-8b \\
        --test pp512@d4096 --flags "-fa 1" --work DIR
    bisect_wall_time.py git cold --repo GGML --good 05523be4 --bad e705c5fe --op 'SWIGLU 14336x512' --work DIR

git       In a clone with the checkout's own options: incremental builds, five processes a step, and a threshold midway
          between the ends.
cold      vkwatch with an empty store and no cached build.
history   vkwatch on a runner that has a result and a cached build for each night. The setup is not timed. The nights
          are shifted so that the culprit falls early, midway and late in its day, and the time is the mean.
releases  vkwatch with no checkout, on the releases of a mirror.
text      As cold, but vkwatch may search the commits' text for the policy's variables. The others are denied that,
          since it gives away a culprit that brings one in, and most do not.

The figure is a test of llama-bench, or the time that test-backend-ops gives for an op at a shape.

Each arm starts with empty compiler and shader caches, can be run alone, and adds its time to WORK/times.json. Give each
step a WORK of its own; `--others WORK...` then adds the median over the steps.

`history` learns where the step is from an earlier arm in WORK, or from --culprit, and builds only the ends and the two
nightlies about it. The search is not told. The other nightlies would be free evidence, so the time is an upper bound.
"""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import fmean, median

RUNS, SKIP = 5, 125
SPEED, OP_TIME = r'"avg_ts": ([\d.]+)', r"([\d.]+) us/run"
VKWATCH = [sys.executable, "-m", "vkwatch.cli.main"]
PLACES = {
    "CCACHE_DIR": "ccache",
    "MESA_SHADER_CACHE_DIR": ".",
    "__GL_SHADER_DISK_CACHE_PATH": ".",
    "VKWATCH_CACHE": "cache",
    "VKWATCH_DB": "store.duckdb",
}
WITHOUT_TEXT_SEARCH = [sys.executable, str(Path(__file__).resolve()), "--without-text-search"]


def level(plan: dict) -> float | None:
    """Build what is checked out, and run it."""
    started, folder, figures = time.perf_counter(), Path(plan["build"]), []
    build = ["cmake", "--build", folder, "--target", plan["target"], "--parallel", str(os.cpu_count())]
    is_built, built = not subprocess.run(build, capture_output=True).returncode, time.perf_counter()
    if is_built:
        command = [next(path for path in folder.rglob(plan["target"]) if path.is_file()), *plan["arguments"]]
        command += ["--test-file", case_file(plan["op"], folder)] if plan["op"] else []
        outputs = [subprocess.run(command, capture_output=True, text=True).stdout for _ in range(RUNS)]
        figures = [float(found[1]) for output in outputs if (found := re.search(plan["figure"], output))]
    print(f"Built for {built - started:.0f} s, ran for {time.perf_counter() - built:.0f} s: {figures}", file=sys.stderr)
    return median(figures) if figures else None


def case_file(op: str, build: Path) -> Path:
    """test-backend-ops takes an op by its number, which differs between commits."""
    from vkwatch.collectors.benchmarks.ggml_transfer import ggml_libraries
    from vkwatch.collectors.benchmarks.ops.cases import cases_of_shape
    from vkwatch.collectors.benchmarks.ops.choice import parse_choice
    from vkwatch.collectors.machine.process import gpu_program

    base, *_ = ggml_libraries([build / "bin", build / "src"])
    numbers = json.loads(subprocess.check_output([*gpu_program("op_numbers"), base]))
    (path := build / "case.txt").write_text("".join(f"{c.line(numbers)}\n" for c in cases_of_shape(parse_choice(op))))
    return path


def step(plan: dict) -> int:
    value = level(plan)
    return SKIP if value is None else int(abs(value - plan["bad"]) < abs(value - plan["good"]))


def program_to_time(args: argparse.Namespace) -> dict:
    from vkwatch.collectors.models.files import open_model
    from vkwatch.data.model.test_names import parse_test

    if args.op:
        return {"target": "test-backend-ops", "arguments": ["perf"], "figure": OP_TIME}
    prompt, generated, depth = parse_test(args.test)
    flags = ["-m", open_model(args.model, print).path, "-p", prompt, "-n", generated, "-r", args.repetitions]
    flags += ["-d", depth] if depth else []
    flags += ["-o", "json", *shlex.split(args.flags)]
    return {"target": "llama-bench", "arguments": list(map(str, flags)), "figure": SPEED}


def with_git(args: argparse.Namespace, folder: Path) -> dict:
    from vkwatch.cli.options.workload import Measuring
    from vkwatch.collectors.builds import recipes
    from vkwatch.collectors.builds.checkout import check_out
    from vkwatch.collectors.builds.repository import Repository

    measuring = Measuring(repo=args.repo, policy=[args.policy])
    source, tree = Repository(measuring.origin), folder / "tree"
    good, bad = (source.resolve(name).key for name in (args.good, args.bad))
    if source.recipe is None:
        sys.exit(f"{args.repo} is not configured.")
    os.environ.update(measuring.policies()[0].variables)
    plan = {"build": str(tree / source.recipe.build_folder), "op": args.op} | program_to_time(args)

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", tree, *words], text=True)

    # These ways to save time are vkwatch's own.
    recipes.caching_glslc, recipes.compiler_variables = lambda glslc, _: glslc, lambda _: {}
    started = time.perf_counter()
    check_out(source, good, tree)
    if not (first := source.recipe.build(tree, plan["target"])).ok:
        sys.exit(first.log)
    ends = [level(plan)]
    git("checkout", "--quiet", bad)
    ends.append(level(plan))
    (folder / "plan.json").write_text(json.dumps(plan | {"good": ends[0], "bad": ends[1]}))
    searching = time.perf_counter()
    git("bisect", "start", bad, good)
    git("bisect", "run", sys.executable, str(Path(__file__).resolve()), "--step", str(folder / "plan.json"))
    ended = time.perf_counter()
    builds = 2 + len(re.findall(r"^git bisect (good|bad|skip) ", git("bisect", "log"), re.MULTILINE))
    return {
        "seconds": ended - started,
        "seconds_without_ends": ended - searching,
        "compiled": builds,
        "runs": RUNS * builds,
        "first_bad": git("rev-parse", "refs/bisect/bad").strip(),
    }


def with_vkwatch(args: argparse.Namespace, folder: Path, program: list[str] = WITHOUT_TEXT_SEARCH) -> dict:
    return timed_bisect(args, folder, [*program, "bisect", "--repo", str(args.repo)])


def with_releases(args: argparse.Namespace, folder: Path) -> dict:
    if not args.mirror:
        sys.exit("The releases arm needs --mirror.")
    os.environ["VKWATCH_RELEASES"] = args.mirror
    return timed_bisect(args, folder, [*VKWATCH, "bisect", "--releases"])


def timed_bisect(args: argparse.Namespace, folder: Path, start: list[str]) -> dict:
    options = ["--good", args.good, "--bad", args.bad, "--no-workarounds", "--out", folder / "runs.vkw", "--json"]
    words, started = workload(args), time.perf_counter()
    result = json.loads(subprocess.check_output([*start, *options, *words]))
    seconds = time.perf_counter() - started
    (folder / "report.md").write_text(result["markdown"] or result["headline"])
    return {"seconds": seconds} | {key: result[key] for key in ("compiled", "runs", "first_bad")}


def run_without_text_search() -> None:
    from vkwatch.cli.main import main as vkwatch
    from vkwatch.collectors.builds.history import History

    History.mentioning = lambda *_: set()
    vkwatch()


def with_history(args: argparse.Namespace, folder: Path) -> dict:
    from vkwatch.collectors.builds.repository import Repository
    from vkwatch.collectors.builds.source import Origin

    source = Repository(Origin(repo=str(args.repo)))
    good = source.resolve(args.good)
    line = [good, *source.between(good, source.resolve(args.bad))]
    culprit = args.culprit or next(filter(None, (arm["first_bad"] for arm in read_times(args).values())), None)
    if not culprit:
        sys.exit("The history arm needs --culprit, or another arm before it.")
    place, last = line.index(source.resolve(culprit)), len(line) - 1
    days = max((line[-1].build.committed_at - good.build.committed_at).days, 1)
    a_day, results = math.ceil(last / days), []
    for part in range(args.times_of_day):
        before = place - 1 - int((part + 0.5) / args.times_of_day * a_day)
        nights = range(before % a_day, last, a_day) if args.every_nightly else (before, before + a_day)
        nightlies = sorted({0, last, *(night for night in nights if 0 < night < last)})
        start_afresh(own := folder / f"part-{part}")
        revisions = [word for night in nightlies for word in ("--rev", line[night].key)]
        run = [*VKWATCH, "run", "--repo", args.repo, *revisions, "--processes", "1", "--no-confirm", *workload(args)]
        subprocess.run(run, check=True, stdout=sys.stderr)
        results.append(with_vkwatch(args, own))
    blamed = {result["first_bad"] for result in results}
    means = {key: fmean(result[key] for result in results) for key in ("seconds", "compiled", "runs")}
    return means | {"first_bad": blamed.pop() if len(blamed) == 1 else None, "commits_a_day": a_day, "each": results}


def workload(args: argparse.Namespace) -> list[str]:
    program_to_time(args)  # which writes a slice before any clock starts
    if args.op:
        return ["--policy", args.policy, "--op", args.op]
    options = ["--model", args.model, "--policy", args.policy, "--test", args.test]
    return [*options, "--repetitions", str(args.repetitions), "--", *shlex.split(args.flags)]


def start_afresh(folder: Path) -> None:
    """With an empty store and empty caches, all in this folder."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ.update({name: str(folder / place) for name, place in PLACES.items()})


def read_times(args: argparse.Namespace) -> dict:
    return json.loads(path.read_text()) if (path := args.work / "times.json").exists() else {}


def main() -> None:
    arms = {
        "git": with_git,
        "cold": with_vkwatch,
        "history": with_history,
        "releases": with_releases,
        "text": partial(with_vkwatch, program=VKWATCH),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arms", nargs="+", choices=arms)
    for name in ("--repo", "--work"):
        parser.add_argument(name, required=True, type=lambda text: Path(text).resolve())
    parser.add_argument("--good", required=True)
    parser.add_argument("--bad", required=True)
    parser.add_argument("--policy", default="default", help="as for vkwatch, such as own:NAME=VALUE")
    parser.add_argument("--test", default="tg32", help="ppN or tgN, and @dN")
    parser.add_argument("--model", default="slice:llama-8b")
    parser.add_argument("--flags", default="", help="further flags for the program, in one argument")
    parser.add_argument("--op", help="an op and a shape, to time in place of llama-bench")
    parser.add_argument("--mirror", help="the address of the releases")
    parser.add_argument("--others", nargs="*", type=Path, default=[], help="the WORK folders of other steps")
    parser.add_argument("--repetitions", type=int, default=5, help="samples inside each process")
    parser.add_argument("--culprit", help="for setting up the history")
    parser.add_argument("--times-of-day", type=int, default=3, help="at which the history arm puts the culprit")
    parser.add_argument("--every-nightly", action="store_true", help="build them all")
    args = parser.parse_args()

    environment = dict(os.environ)
    for arm in args.arms:
        os.environ.clear()
        os.environ.update(environment)
        start_afresh(folder := args.work / f"bisect-{arm}")
        result = arms[arm](args, folder)
        (args.work / "times.json").write_text(json.dumps(read_times(args) | {arm: result}, indent=2))

    times = read_times(args)
    print(shlex.join(sys.argv))
    for arm, result in times.items():
        line = f"{arm:9}{result['seconds']:6.0f} s {result['compiled']:4.3g} builds {result['runs']:4.0f} runs"
        if arm != "git" and (git := times.get("git")):
            whole, search = (result["seconds"] / git[key] for key in ("seconds", "seconds_without_ends"))
            line += f"  {whole:.2f} of git's time, {search:.2f} of its time without the ends"
        print(f"{line}  first bad {result['first_bad']}")
    steps = [times, *(json.loads((folder / "times.json").read_text()) for folder in args.others)]
    for arm in [arm for arm in arms if arm != "git"]:
        shares = [step[arm]["seconds"] / step["git"]["seconds"] for step in steps if arm in step and "git" in step]
        if len(shares) > 1:
            print(f"{arm:8}  median of {len(shares)} steps: {median(shares):.2f} of git's time")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--step"]:  # as git calls it
        sys.exit(step(json.loads(Path(sys.argv[2]).read_text())))
    if sys.argv[1:2] == ["--without-text-search"]:
        del sys.argv[1]
        run_without_text_search()
    else:
        main()
