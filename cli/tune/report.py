"""What `tune` prints."""

from typing import Any

from ...analysis.compare.json_ import comparison_json
from ...analysis.compare.tables import comparison_tables
from ...analysis.compare.verdict import give_verdict
from ...analysis.tune.setups import DEFAULTS, FLAGS, Move, Setup
from ...analysis.tune.thresholds import THRESHOLDS
from ...collectors.machine.system import shell_command, with_variables
from ...collectors.models.files import RANDOM, is_users_model
from ...collectors.models.hub import HUB
from ...data.model.devices import short_name
from ...data.text import counted, format_change, listed
from ...jobs.tune.job import Tuning
from ...jobs.tune.trials import Trials
from ..options.common import print_json, print_table, print_text

_NOTABLE = 0.05  # smaller moves of one run are mostly noise, and are only counted
_SERVER_WORDS = {"0": "off", "1": "on"}  # for -fa


def print_plan(trials: Trials, as_json: bool) -> None:
    start = trials.start
    setups = trials.distinct(start.after(move) for move in trials.moves())
    names = [setup.moves_from(start)[0].text for setup in setups]
    if as_json:
        print_json([{"name": name, **_setup_json(setup)} for name, setup in zip(names, setups, strict=True)])
    else:
        print_text("\n".join([f"Starting from {_described(start)}, it would try:", *(f"  {n}" for n in names)]))


def print_tuning(found: Tuning) -> None:
    print_text(_headline(found))
    if found.winner:
        print_text(f"\n  {_line_to_paste(found)}\n")
        if unset := [name for name in found.start.variables if name not in found.winner.variables]:
            print_text(f"Unset {listed(unset)} first: ggml turns a switch on whenever it is set, even to 0.\n")
    for table in comparison_tables(found.comparison) if found.comparison and found.comparison.rows else ():
        print_text(table.caption)
        print_table(table.header, table.rows, table.right)
    rows = [(move.text, *cells) for move in found.attempts if (cells := _attempt_cells(found, move))]
    if rows:
        print_text("\nDuring the search, each against the best setup so far:")
        print_table(("Tried", "Speed", "Runs", "Outcome"), rows, right=("Speed", "Runs"))
    print_text()
    if hidden := len(found.attempts) - len(rows):
        print_text(f"- {counted(hidden, 'other switch or flag', 'other switches and flags')} made no clear difference.")
    for note in _notes(found):
        print_text(f"- {note}")


def _headline(found: Tuning) -> str:
    gpu, tests = found.point.gpu, listed(found.tests)
    where = f"{short_name(gpu.name) if gpu else 'this machine'}, {found.point.revision.build.name}"
    changes = listed([move.text for move in found.leader.moves_from(found.start)])
    if found.start_failure and found.start_fails:
        failure = f"It fails with {_described(found.start)} ({found.start_failure.signature})"
        return (
            f"{failure}, and works with {changes}." if found.winner else f"{failure}, and nothing that was tried helps."
        )
    if found.winner and found.gain:
        mean = "the mean of " if len(found.tests) > 1 else ""
        bounds = f"{format_change(found.gain.low)} to {format_change(found.gain.high)}"
        return f"{format_change(found.gain.ratio)} ({bounds}) in {mean}{tests} on {where}, with {changes}."
    if found.breaks_elsewhere:
        return f"Keep {_described(found.start)} on {where}. With {changes} it is faster, but fails in other tests."
    if found.untried and not found.attempts:
        return f"The budget ended before anything was tried on {where}."
    if found.noise > THRESHOLDS.noisy:
        return f"Nothing was shown to beat {_described(found.start)} in {tests} on {where}, but the runs were noisy."
    own = "The defaults are" if found.start == DEFAULTS else "Your settings are"
    is_whole = not (found.untried or found.is_cut_short)
    headline = f"{own} best{'' if is_whole else ' so far'} for {tests} on {where}."
    return f"{headline} Fresh runs did not confirm a gain with {changes}." if changes else headline


def _described(setup: Setup) -> str:
    return setup.text_from(DEFAULTS) or "the defaults"


def _line_to_paste(found: Tuning) -> str:
    model = found.point.workload.model or RANDOM
    if model.startswith(HUB):
        words = ["-hf", model.removeprefix(HUB)]
    else:
        words = ["-m", model if is_users_model(model) else "MODEL.gguf"]
    for name, value in found.leader.flags.items():
        if not value == DEFAULTS.flags[name] == found.start.flags[name]:
            words += [FLAGS[name], _SERVER_WORDS.get(value, "auto") if name == "flash_attn" else value]
    return with_variables(found.leader.variables, shell_command(["llama-server", *words]))


def _attempt_cells(found: Tuning, move: Move) -> tuple[str, int | None, str] | None:
    attempt = found.attempts[move]
    if attempt.failed:
        return "", None, f"fails: {found.failures[move]}"
    is_kept = move in found.leader.moves_from(found.start)
    if not (attempt.adopted or abs((attempt.ratio or 1) - 1) >= _NOTABLE):
        return None
    outcome = "kept" if is_kept else "beaten later" if attempt.adopted else "dropped"
    return format_change(attempt.ratio) if attempt.ratio else "", attempt.runs, outcome


def _notes(found: Tuning) -> list[str]:
    notes = [f"{counted(found.processes, 'run')} in {found.seconds:.0f} s."]
    if found.start_failure and not found.start_fails:
        start, signature = _described(found.start), found.start_failure.signature
        notes.append(f"With {start}, {found.failed_share:.0%} of the runs failed ({signature}).")
    if found.noise > THRESHOLDS.noisy:
        notes.append(f"Runs vary by {found.noise:.0%}, which can hide a gain. Is something else using the machine?")
    if found.untried:
        notes.append(f"Not tried, for lack of time (--budget): {listed([m.text for m in found.untried], most=4)}.")
    if found.is_cut_short:
        notes.append("It stopped before all that follows the search was measured. A larger --budget would finish that.")
    if not is_users_model(found.point.workload.model):
        notes.append("This model has random weights and few layers. For the gain on yours, give --model FILE.gguf.")
    return [*notes, *found.checks, *(found.comparison.notes if found.comparison else ())]


def _setup_json(setup: Setup) -> dict[str, Any]:
    """Its flags are llama-bench's, and only those that are not llama-server's defaults."""
    moves = (move for move in setup.moves_from(DEFAULTS) if move.is_flag)
    return {"variables": setup.variables, "flags": [word for move in moves for word in move.text.split()]}


def tuning_json(found: Tuning) -> dict[str, Any]:
    gain = found.gain if found.winner and not found.start_fails else None
    comparison = found.comparison
    return {
        "headline": _headline(found),
        "start": _setup_json(found.start),
        "winner": found.winner and _setup_json(found.winner) | {"line": _line_to_paste(found)},
        "ratio": gain and gain.ratio,
        "interval": gain and [gain.low, gain.high],
        "tests": found.tests,
        "rows": comparison_json(comparison, give_verdict(comparison))["rows"] if comparison else [],
        "tried": [
            {"name": move.text, "ratio": attempt.ratio, "runs": attempt.runs, "failure": found.failures.get(move)}
            for move, attempt in found.attempts.items()
        ],
        "untried": [move.text for move in found.untried],
        "runs": found.processes,
        "seconds": round(found.seconds, 1),
        "notes": _notes(found),
    }
