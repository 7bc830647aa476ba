from typing import Annotated

import typer

from ..data.store.tokens import create_token, list_tokens, revoke_token
from .options.common import Db, Json, open_store, print_json, print_table, say

command = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="The runner or person that the token is for.")]


@command.command()
def create(name: Name, db: Db = None) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    print(create_token(open_store(db), name))


@command.command()
def revoke(name: Name, db: Db = None) -> None:
    """Stop a token working. The runs that it sent stay until `forget --token NAME`."""
    revoke_token(open_store(db), name)
    say(f"Revoked the token of {name}.")


@command.command("list")
def list_(json: Json = False, db: Db = None) -> None:
    """List tokens, with the number of runs that each name has sent."""
    tokens = list_tokens(open_store(db))
    if json:
        print_json(tokens)
    elif tokens:
        rows = [(t.name, t.created_at.date(), t.revoked_at and t.revoked_at.date(), t.runs) for t in tokens]
        print_table(("name", "created", "revoked", "runs"), rows, right=["runs"])
    else:
        say("No tokens yet. Make one with: vkwatch token create NAME")
