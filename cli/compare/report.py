"""A comparison in the terminal."""

from ...analysis.compare import text
from ...analysis.compare.rows import Comparison
from ...analysis.compare.tables import comparison_tables, verdict_table
from ...analysis.compare.verdict import Verdict
from ...data.text import counted
from ..options.common import print_table, print_text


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
    if comparison.breakdowns:
        print_text(f"\n{text.TIME_TITLE}")
        shown = comparison.breakdowns if everything else text.notable_breakdowns(comparison)
        for name, sentences in text.time_sentences(comparison, shown).items():
            print_text("\n  ".join([name, *sentences]))
        if hidden := len(comparison.breakdowns) - len(shown):
            print_text(f"Nothing is shown to have moved in {counted(hidden, 'graph')}. --all prints every graph.")
    print_text()
    for remark in (*comparison.notes, *verdict.notes, *text.legend(comparison)):
        print_text(f"- {remark}")
