from pathlib import Path
from typing import Annotated

import typer

from ..data.store.database import Store
from ..data.text import counted
from ..jobs.import_ import Options
from ..jobs.sharing.remote import Remote
from ..jobs.sharing.upload import outbox, upload
from . import import_
from .import_ import parse_mappings, print_reading, print_skipped, read_through, reading_of
from .options.common import Db, Json, print_json, print_text, say


def command(
    url: Annotated[str, typer.Option(envvar="VKWATCH_URL", help="The server. The token comes from $VKWATCH_TOKEN.")],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH...", help="What `import` takes. With none, only what is still unsent goes."),
    ] = None,
    machine: import_.Machine = None,
    build: import_.Build = None,
    policy: import_.Policy = None,
    device: import_.Device = None,
    driver: import_.Driver = None,
    model: import_.Model = None,
    mappings: import_.Map = None,
    retries: Annotated[int, typer.Option(min=0, max=100, help="Further tries after a temporary error.")] = 5,
    db: Db = None,
    json: Json = False,
) -> None:
    """Send results to a server. What cannot be sent is kept, and goes with the next upload."""
    store, remote, labels = Store(db), Remote(url, say, retries), parse_mappings(mappings)
    options = Options(
        machine=machine, build=build, policy=policy, device=device, driver=driver, model=model, labels=labels
    )
    reading = reading_of(paths, options) if paths else None
    if reading and labels:
        read_through(reading)
    sent = upload(store, remote, reading or ())
    if json:
        print_json(sent)
    else:
        if reading:
            print_reading(reading)
        print_text(f"The server has taken {counted(sent.runs, 'run')}, {sent.new_runs:,} of them new.")
    if reading:
        print_skipped(reading)
    for problem in sent.problems:
        say(problem)
    if sent.waiting:
        say(f"Kept {counted(sent.waiting, 'unsent bundle')} in {outbox(store, remote)} for the next upload.")
    if sent.problems or (reading and reading.partial):
        raise typer.Exit(2)
