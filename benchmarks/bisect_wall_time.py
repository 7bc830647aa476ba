"""Time `git bisect run` against `vkwatch bisect` on a checkout of llama.cpp that you have configured.

    python benchmarks/bisect_wall_time.py git cold history --repo DIR --good b4498 --bad b4698 --model M.gguf --work DIR

git      In a clone with the checkout's own options: incremental builds, five llama-bench processes a step, and a
         threshold midway between the ends.
cold     vkwatch with an empty store and no cached build.
history  vkwatch on a runner that has a result and a cached build for each day's last commit. The setup is not timed.
text     As cold, but vkwatch may search the commits' text for the policy's variables. The others are denied that, since
         it gives away a culprit that brings one in, and most do not.

Each starts with empty compiler and shader caches, can be run alone, and adds its time to WORK/times.json.

Where an earlier run in WORK, or --culprit, tells where the step is, `history` builds only the ends and the two
nightlies about it. The search is not told. The other nightlies would be free evidence, so the time is an upper bound.
"""

import argparse
import json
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

RUNS, TARGET, SKIP = 5, "llama-bench", 125
VKWATCH = [sys.executable, "-m", "vkwatch.cli.main"]
WITHOUT_TEXT_SEARCH = [sys.executable, str(Path(__file__).resolve()), "--without-text-search"]


def level(plan: dict) -> float | None:
    """Build what is checked out, and run it."""
    build = ["cmake", "--build", plan["build"], "--target", TARGET, "--parallel", str(os.cpu_count())]
    if subprocess.run(build, capture_output=True).returncode:
        return None
    program = next(path for path in Path(plan["build"]).rglob(TARGET) if path.is_file())
    outputs = [subprocess.check_output([program, *plan["flags"]], stderr=subprocess.DEVNULL) for _ in range(RUNS)]
    return median(json.loads(output)[0]["avg_ts"] for output in outputs)


def step(plan: dict) -> int:
    value = level(plan)
    return SKIP if value is None else int(value < plan["threshold"])


def with_git(args: argparse.Namespace, folder: Path) -> dict:
    from vkwatch.cli.options.workload import Measuring
    from vkwatch.collectors.builds.checkout import check_out
    from vkwatch.collectors.builds.repository import Repository

    measuring = Measuring(repo=args.repo, policy=[args.policy])
    source, tree = Repository(measuring.origin), folder / "tree"
    good, bad = (source.resolve(name).key for name in (args.good, args.bad))
    if source.recipe is None:
        sys.exit(f"{args.repo} is not configured.")
    os.environ.update(measuring.policies()[0].variables)
    prompt, generated = (re.search(rf"{kind}(\d+)|$", args.test)[1] or "0" for kind in ("pp", "tg"))
    flags = ["-m", str(args.model), "-p", prompt, "-n", generated, "-r", str(args.repetitions), "-o", "json"]
    plan = {"build": str(tree / source.recipe.build_folder), "flags": flags}

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", tree, *words], text=True)

    started = time.perf_counter()
    check_out(source, good, tree)
    if not (first := source.recipe.build(tree, TARGET)).ok:
        sys.exit(first.log)
    ends = [level(plan)]
    git("checkout", "--quiet", bad)
    ends.append(level(plan))
    (folder / "plan.json").write_text(json.dumps(plan | {"threshold": fmean(ends)}))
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
    started = time.perf_counter()
    command = [*program, "bisect", *workload(args), "--good", args.good, "--bad", args.bad, "--no-workarounds"]
    result = json.loads(subprocess.check_output([*command, "--json"]))
    return {"seconds": time.perf_counter() - started} | {key: result[key] for key in ("compiled", "runs", "first_bad")}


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
    commits, last = [revision.key for revision in line], len(line) - 1
    days = {revision.build.committed_at.date(): place for place, revision in enumerate(line)}
    nightlies = sorted({0, *days.values(), last})
    culprit = args.culprit or next(filter(None, (arm["first_bad"] for arm in read_times(args).values())), None)
    if culprit and not args.every_nightly:
        place = commits.index(source.resolve(culprit).key)
        nightlies = sorted({0, max(n for n in nightlies if n < place), min(n for n in nightlies if n >= place), last})
    revisions = [word for place in nightlies for word in ("--rev", commits[place])]
    run = [*VKWATCH, "run", *workload(args), *revisions, "--processes", "1", "--no-confirm"]
    subprocess.run(run, check=True, stdout=sys.stderr)
    return with_vkwatch(args, folder) | {"nightlies": [line[place].build.name for place in nightlies]}


def workload(args: argparse.Namespace) -> list[str]:
    names = ("repo", "model", "policy", "test", "repetitions")
    return [word for name in names for word in (f"--{name}", str(getattr(args, name)))]


def read_times(args: argparse.Namespace) -> dict:
    return json.loads(path.read_text()) if (path := args.work / "times.json").exists() else {}


def main() -> None:
    arms = {
        "git": with_git,
        "cold": with_vkwatch,
        "history": with_history,
        "text": partial(with_vkwatch, program=VKWATCH),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arms", nargs="+", choices=arms)
    for name in ("--repo", "--model", "--work"):
        parser.add_argument(name, required=True, type=lambda text: Path(text).resolve())
    parser.add_argument("--good", required=True)
    parser.add_argument("--bad", required=True)
    parser.add_argument("--policy", default="default", help="as for vkwatch, such as own:NAME=VALUE")
    parser.add_argument("--test", default="tg32", help="ppN or tgN")
    parser.add_argument("--repetitions", type=int, default=5, help="samples inside each process")
    parser.add_argument("--culprit", help="for setting up the history cheaply")
    parser.add_argument("--every-nightly", action="store_true", help="build them all, even if the culprit is known")
    args = parser.parse_args()

    environment = dict(os.environ)
    for arm in args.arms:
        shutil.rmtree(folder := args.work / f"bisect-{arm}", ignore_errors=True)
        folder.mkdir(parents=True)
        os.environ.clear()
        places = {
            "CCACHE_DIR": "ccache",
            "MESA_SHADER_CACHE_DIR": ".",
            "__GL_SHADER_DISK_CACHE_PATH": ".",
            "VKWATCH_CACHE": "cache",
            "VKWATCH_DB": "store.duckdb",
        }
        os.environ.update(environment | {name: str(folder / place) for name, place in places.items()})
        result = arms[arm](args, folder)
        (args.work / "times.json").write_text(json.dumps(read_times(args) | {arm: result}, indent=2))

    times = read_times(args)
    print(shlex.join(sys.argv))
    for arm, result in times.items():
        line = f"{arm:8}{result['seconds']:6.0f} s {result['compiled']:3} builds {result['runs']:4} runs"
        if arm != "git" and (git := times.get("git")):
            whole, search = (result["seconds"] / git[key] for key in ("seconds", "seconds_without_ends"))
            line += f"  {whole:.2f} of git's time, {search:.2f} of its time without the ends"
        print(f"{line}  first bad {result['first_bad']}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--step"]:  # as git calls it
        sys.exit(step(json.loads(Path(sys.argv[2]).read_text())))
    if sys.argv[1:2] == ["--without-text-search"]:
        del sys.argv[1]
        run_without_text_search()
    else:
        main()
