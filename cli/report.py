from pathlib import Path
from typing import Annotated

from typer import Option

from .options.common import Db, open_store, print_text, say

_OUT_HELP = "The site's folder, or a file for Markdown. Default: vkwatch-report, or standard output."


def command(
    out: Annotated[Path | None, Option("--out", "-o", help=_OUT_HELP)] = None,
    markdown: Annotated[bool, Option("--markdown", help="Write Markdown. An --out that ends in .md does too.")] = False,
    db: Db = None,
) -> None:
    """Write the overview and the changes as a static site that works offline, or as Markdown."""
    store = open_store(db, create=False)
    if markdown or (out and out.suffix.lower() == ".md"):
        from ..dashboard.report.markdown import markdown_report

        text = markdown_report(store)
        if out is None:
            return print_text(text)
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(f"{text}\n", encoding="utf-8")
    else:
        from ..dashboard.report.site import write_site

        out = write_site(store, out or Path("vkwatch-report"))
    return say(f"Wrote {out}")
