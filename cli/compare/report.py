"""A comparison in the terminal."""

from ...analysis.compare import text
from ...analysis.compare.rounds import Settlement
from ...analysis.compare.rows import MOVED, SETTLED, Comparison
from ...analysis.compare.tables import comparison_tables, verdict_table
from ...analysis.compare.verdict import Verdict
from ...analysis.profile.breakdown import moved_kernels
from ...data.text import counted, listed
from ..options.common import print_table, print_text, say


def print_comparison(comparison: Comparison, verdict: Verdict, everything: bool) -> None:
    print_text("\n".join([verdict.headline, *verdict.explanations, text.summary(comparison)]))
    if len(verdict.devices) > 1:
        devices = verdict_table(verdict)
        print_text()
        print_table(devices.header, devices.rows)
    for table in comparison_tables(comparison):
        print_text(f"\n{table.caption}")
        if rows := table.rows if everything else table.highlights:
            print_table(table.header, rows, table.right)
        if hidden := len(table.rows) - len(rows):
            print_text(f"Not shown: {counted(hidden, 'row')}, same or unknown. --all prints every row.")
    shown = comparison.breakdowns if everything else text.notable_breakdowns(comparison)
    if shown:
        print_text(f"\n{text.TIME_TITLE}")
        for name, sentences in text.time_sentences(comparison, shown).items():
            print_text("\n  ".join([name, *sentences]))
    if hidden := len(comparison.breakdowns) - len(shown):
        print_text(f"\nNot shown: {counted(hidden, 'graph')} in which no op clearly moved. --all prints every graph.")
    print_text()
    for remark in (*comparison.notes, *verdict.notes, *text.legend(comparison)):
        print_text(f"- {remark}")


def print_progress(so_far: Settlement) -> None:
    settled = sum(row.answer in SETTLED for row in so_far.rows)
    known = [f"{settled} of {counted(len(so_far.rows), 'row')} settled"] if so_far.rows else []
    kernels = (kernel for each in so_far.breakdowns for kernel in moved_kernels(each) if kernel.verdict in MOVED)
    if names := list(dict.fromkeys(kernel.name for kernel in kernels)):
        known.append(f"{listed(names, most=4)} moved")
    say(f"After {so_far.seconds:.0f} s: {'; '.join(known) or 'no op has moved'}.")
