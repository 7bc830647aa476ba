"""A comparison in sentences, and as the Markdown of a pull request's comment."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import get_args

from ...data.text import counted, markdown_table, markdown_text
from ..profile.breakdown import Breakdown, moved_kernels
from ..profile.text import projection_text, where_the_time_went
from .rows import MOVED, Answer, Comparison
from .tables import LONG_TABLE, comparison_tables, describe, verdict_table
from .thresholds import THRESHOLDS
from .verdict import Verdict

TIME_TITLE = "Where the time went (a test's percentage is of speed; an op's is of time, so + is slower)"

_MOST_IN_VIEW = 8  # graphs that a comment shows unfolded


def summary(comparison: Comparison) -> str:
    """Such as "b2 against b1: 2 slower, 5 same"."""
    answers = Counter(row.answer for row in comparison.rows)
    counts = [f"{answers[answer]} {answer}" for answer in get_args(Answer) if answers[answer]]
    if comparison.breakdowns:
        moved = sum(bool(moved_kernels(breakdown)) for breakdown in comparison.breakdowns)
        counts.append(f"ops moved in {moved} of {counted(len(comparison.breakdowns), 'graph')}")
    return f"{comparison.b.name} against {comparison.a.name}: {', '.join(counts) or 'no test in common'}"


def legend(comparison: Comparison) -> list[str]:
    lines = [
        f"Each value is the median of its runs, and a run is one process. A positive speed means that "
        f"{comparison.b.name} is faster.",
        f'"same" means shown to be within {comparison.margin * 100:g}%, and "unknown" that the runs cannot tell. Noise '
        f"alone makes anything slower or faster in at most {THRESHOLDS.false_alarms:.0%} of comparisons.",
    ]
    if any(row.projected for row in comparison.rows):
        lines.append(
            'A slice is a few layers of a model. "Projected" is an estimate for the whole model, not a measurement.'
        )
    return lines


def notable_breakdowns(comparison: Comparison) -> list[Breakdown]:
    """Those in which a kernel or the speed moved."""
    of_moved_rows = {id(row.breakdown) for row in comparison.rows if row.answer in MOVED}
    return [each for each in comparison.breakdowns if id(each) in of_moved_rows or moved_kernels(each)]


def time_sentences(comparison: Comparison, breakdowns: Sequence[Breakdown]) -> dict[str, list[str]]:
    """Where the time of each graph went, under the name of its model and whatever else tells the graphs apart."""
    described = [describe(breakdown.b.series) for breakdown in comparison.breakdowns]
    varying = {name for each in described for name in each if each[name] != described[0][name]} - {"Weights"}
    found = defaultdict(list)
    for breakdown in breakdowns:
        names = [text for name, text in describe(breakdown.b.series).items() if text and name in (*varying, "Model")]
        sentence = "; ".join(filter(None, (where_the_time_went(breakdown), projection_text(breakdown))))
        found[" · ".join(names) or breakdown.b.series.device_name].append(sentence)
    return found


def comparison_markdown(comparison: Comparison, verdict: Verdict) -> str:
    """The verdict and the few rows and ops that moved. The rest is folded away."""
    tables, devices = comparison_tables(comparison), verdict_table(verdict)
    shown = [f"### {markdown_text(summary(comparison))}", f"**Verdict.** {markdown_text(verdict.headline)}"]
    folded = [markdown_table(devices.header, devices.rows)] if len(devices.rows) > 1 else []
    for table in tables:
        if table.moved:
            shown += [markdown_text(table.caption), markdown_table(table.header, table.moved[:LONG_TABLE], table.right)]
        if table.rows != table.moved[:LONG_TABLE]:
            folded += [markdown_text(table.caption), markdown_table(table.header, table.rows, table.right)]
    notable = sorted(notable_breakdowns(comparison), key=_largest_share, reverse=True)[:_MOST_IN_VIEW]
    in_view = {id(breakdown) for breakdown in notable}
    shown += _time_markdown(comparison, [each for each in comparison.breakdowns if id(each) in in_view])
    folded += _time_markdown(comparison, [each for each in comparison.breakdowns if id(each) not in in_view])
    if notes := [*verdict.explanations, *comparison.notes, *verdict.notes]:
        shown += ["**Notes**", _bullets(notes)]
    folded += ["**How to read this**", _bullets(legend(comparison))]
    count = len(comparison.rows)
    title = f"All {counted(count, 'row')}, and how to read them" if count > 1 else "The details, and how to read them"
    parts = [
        *shown,
        f"<details><summary>{title}</summary>",
        *folded,
        "</details>",
    ]
    return "\n\n".join(filter(None, parts))


def _largest_share(breakdown: Breakdown) -> float:
    return max(abs(part.added) for part in breakdown.parts) / breakdown.total.a


def _time_markdown(comparison: Comparison, breakdowns: Sequence[Breakdown]) -> list[str]:
    groups = time_sentences(comparison, breakdowns).items()
    items = [f"- {markdown_text(name)}\n{_bullets(sentences, '  ')}" for name, sentences in groups]
    return [f"**{markdown_text(TIME_TITLE)}**", "\n".join(items)] if items else []


def _bullets(lines: Sequence[str], indent: str = "") -> str:
    return "\n".join(f"{indent}- {markdown_text(line)}" for line in lines)
