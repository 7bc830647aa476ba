from typing import Annotated

import typer

from ..dashboard.server.serve import serve
from .options.common import Db, open_store


def command(
    port: Annotated[int, typer.Option(help="The port to listen on; 0 takes a free one.")] = 8501,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, triage and import need a token.")
    ] = "127.0.0.1",
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = False,
    db: Db = None,
) -> None:
    """Serve the dashboard and the JSON API."""
    serve(open_store(db), host, port, browser)
