from pathlib import Path
from typing import Annotated

import typer

from ..jobs.demo import demo_store, fill_demo
from .options.common import say


def command(
    port: Annotated[int, typer.Option(help="The port to listen on; 0 takes a free one.")] = 8501,
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
    db: Annotated[Path | None, typer.Option(help="The store. Default: demo.duckdb in the user's data folder.")] = None,
) -> None:
    """Measure this machine briefly, add the sample history and open the dashboard, in a store of its own."""
    store = demo_store(db)
    fill_demo(store, say)
    from ..dashboard.server.serve import serve  # after the first words, since Streamlit takes a second to load

    serve(store, port=port, open_browser=browser)
