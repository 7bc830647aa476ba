"""Set `tune` against an exhaustive one-at-a-time search, from planted bad settings.

    tuning.py measure BIN [--model slice:llama-8b] [--again N]     # on this machine's first GPU
    tuning.py simulate [--trials 1000] [--seed 1]

The exhaustive search gives every switch and flag three runs, keeps each that gains 2%, and sweeps again until a sweep
keeps none. A false winner is one that tune prints when it starts from the best setup, where nothing is to be gained.
"""

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean, median
from typing import Any

from vkwatch.analysis.tune.search import Search, confirm
from vkwatch.analysis.tune.setups import DEFAULTS, FLAGS, Move, Setup, moves
from vkwatch.cli.options.workload import Measuring
from vkwatch.data.model.runs import Build, Policy
from vkwatch.data.store.database import Store
from vkwatch.jobs.measure.points import Point
from vkwatch.jobs.tune.job import plan, speed_of

RUNS, KEPT, CLOSE = 3, 1.02, 0.98
PLANTED = Setup.of({"GGML_VK_DISABLE_FUSION": "1", "GGML_VK_DISABLE_GRAPH_OPTIMIZE": "1"}, {"n_ubatch": "128"})
SWITCHES = [f"GGML_VK_SWITCH_{number}" for number in range(17)]  # as many as b9222 has

Speed = Callable[[Setup], float | None]


def exhaustive(start: Setup, tried: Sequence[Move], speed: Speed, effect: Callable[[Setup], Hashable]) -> Setup:
    def level(setup: Setup) -> float:
        return median(speed(setup) or 0 for _ in range(RUNS))

    best, before = start, None
    while best != before:
        before, top = best, level(best)
        for move in tried:
            rival = best.after(move)
            if effect(rival) != effect(best) and (own := level(rival)) >= KEPT * top:
                best, top = rival, own
    return best


def run_tune(options: argparse.Namespace, db: Path, start: Setup) -> tuple[Setup | None, dict[str, Any]]:
    """Through the command line, as a user does."""
    policy = ",".join(f"{name}={value}" for name, value in start.variables.items()) or "default"
    flags = [word for name, value in start.flags.items() for word in (FLAGS[name], value)]
    words = ["tune", "--bin", options.bin, "--model", options.model, "--policy", policy, "--db", db, "--json"]
    words += ["--out", options.out] if options.out else []
    command = [sys.executable, "-m", "vkwatch.cli.main", *words, "--", *flags]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"{found['headline']} {found['runs']} runs in {found['seconds']:.0f} s.", flush=True)
    print("  " + ", ".join(f"{each['name']} {(each['ratio'] or 0) - 1:+.1%}" for each in found["tried"]), flush=True)
    if not (winner := found["winner"]):
        return None, found
    given = dict(zip(winner["flags"][::2], winner["flags"][1::2], strict=True))
    return Setup.of(winner["variables"], {name: given[flag] for name, flag in FLAGS.items() if flag in given}), found


def measure(options: argparse.Namespace, db: Path) -> None:
    winner, found = run_tune(options, db, PLANTED)
    measuring = Measuring(bin=options.bin, model=[options.model])
    measurer, source, [workload] = measuring.measurer(Store(db)), measuring.source(), measuring.workloads()
    gpu, [revision] = measurer.devices(workload)[0], source.select([])
    trials, _ = plan(measurer, Point(workload=workload, source=source, revision=revision, policy=Policy(), gpu=gpu), [])
    tuned, taken = winner or PLANTED, list[tuple[Setup, float | None]]()

    def speed(setup: Setup) -> float | None:
        """A setup that is several times slower than the start is counted again, but not run again."""
        hopeless = [value for own, value in taken if own == setup and (value or 0) < (taken[0][1] or 0) / 4]
        taken.append((setup, hopeless[0] if hopeless else speed_of(trials, setup, is_checked=False)))
        print(f"{taken[-1][1] or 0:8.0f}  {setup.text_from(DEFAULTS)}", file=sys.stderr)
        return taken[-1][1]

    tried = list(dict.fromkeys([*DEFAULTS.moves_from(PLANTED), *trials.moves()]))
    best = exhaustive(PLANTED, tried, speed, trials.effect)
    print(f"Exhaustive: {best.text_from(DEFAULTS) or 'the defaults'}, in {len(taken)} runs", flush=True)
    print(f"tune took {found['runs'] / len(taken):.2f} of those runs")
    if trials.effect(tuned) == trials.effect(best):
        print("Both found the same setup", flush=True)
    else:
        ratio = geometric_mean((speed(tuned) or 0) / (speed(best) or 1) for _ in range(8))
        print(f"In 8 fresh runs a side, tune's setup is {ratio - 1:+.1%} against it", flush=True)
    false = sum(run_tune(options, db, best)[0] is not None for _ in range(options.again))
    print(f"Winners when started from the best: {false} of {options.again}")


class Landscape:
    """A simulated device. Most switches do nothing or harm, and a few help a little. Each run has its own noise."""

    def __init__(self, chance: random.Random, noise: float) -> None:
        def switch() -> float:
            kind = chance.choices(("idle", "harms", "helps"), (0.5, 0.42, 0.08))[0]
            size = math.exp(chance.uniform(math.log(0.01), math.log(0.1 if kind == "helps" else 1)))
            return {"idle": 0, "harms": -size, "helps": size}[kind]

        self.chance, self.noise, self.runs, self.drift = chance, noise, 0, 0.0
        self.effects = {name: switch() for name in SWITCHES} | {"no flash attention": -chance.uniform(0, 0.2)}
        self.best_ubatch = chance.choice((256, 512, 1024, 2048))

    def truth(self, setup: Setup) -> float:
        _, flash_attention, _, ubatch = effect(setup)
        own = sum(self.effects[name] for name in setup.variables) - 0.03 * math.log2(ubatch / self.best_ubatch) ** 2
        return math.exp(own + (flash_attention == "0") * self.effects["no flash attention"])

    def speed(self, setup: Setup, is_checked: bool = False) -> float:
        """One run in 50 is a slow outlier, and the machine drifts."""
        self.runs += 1
        self.drift = 0.95 * self.drift + self.chance.gauss(0, self.noise / 6)
        outlier = -0.15 * (self.chance.random() < 0.02)
        return self.truth(setup) * math.exp(self.chance.gauss(0, self.noise) + self.drift + outlier)

    @property
    def best(self) -> Setup:
        helping = {name: "1" for name in SWITCHES if self.effects[name] > 0}
        return Setup.of(helping, {"n_ubatch": str(self.best_ubatch)})

    def tune(self, start: Setup) -> Setup:
        search = Search(start, self.speed, effect)
        search.run(moves(start, SWITCHES))
        gain = confirm(start, search.leader, self.speed) if search.leader != start else None
        return search.leader if gain and gain.is_confirmed else start


def effect(setup: Setup) -> Any:
    return setup.effect(None, Build(), 2048)


def simulate(trials: int, seed: int) -> None:
    print("Simulated. Noise   within 2% of exhaustive   of the true best   share of its runs   false winners")
    for noise in (0.005, 0.01, 0.02, 0.04):
        chance, rows = random.Random(seed), []
        for _ in range(trials):
            device = Landscape(chance, noise)
            harmful = [name for name in SWITCHES if device.effects[name] < 0]
            start = Setup.of(dict.fromkeys(chance.sample(harmful, min(2, len(harmful))), "1"), {"n_ubatch": "128"})
            tuned, own = device.truth(device.tune(start)), device.runs
            rival = device.truth(exhaustive(start, moves(start, SWITCHES), device.speed, effect))
            share, top = own / (device.runs - own), device.truth(device.best)
            rows.append((tuned >= CLOSE * rival, tuned >= CLOSE * top, share, device.tune(device.best) != device.best))
        close, closer, share, false = map(fmean, zip(*rows, strict=True))
        print(f"{noise:16.1%}{close:26.1%}{closer:19.1%}{share:20.2f}{false:16.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("measure", "simulate"))
    parser.add_argument("bin", nargs="?", type=Path)
    parser.add_argument("--model", default="slice:llama-8b")
    parser.add_argument("--again", type=int, default=20, help="tries from the best setup")
    parser.add_argument("--out", type=Path, help="a bundle for the runs that tune keeps")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.step == "simulate":
        simulate(options.trials, options.seed)
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure(options, Path(folder, "store.duckdb"))


if __name__ == "__main__":
    main()
