from typing import Annotated

import typer

from ..data.store.tokens import Token, create_token, list_tokens, revoke_token
from ..data.text import listed
from .options.common import Db, Json, open_store, print_json, print_table, say

command = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="The runner or person that the token is for.")]


@command.command()
def create(
    name: Name,
    maintainer: Annotated[bool, typer.Option("--maintainer", help="It may also sign in, triage and import.")] = False,
    machines: Annotated[
        list[str] | None, typer.Option("--machine", help="It uploads only as this machine. May be repeated.")
    ] = None,
    db: Db = None,
) -> None:
    """Print a new token, which by default only uploads. Only its hash is kept, so it cannot be shown again."""
    print(create_token(open_store(db), name, maintainer, machines or ()))
    if not maintainer:
        say("This is a runner's token, which only uploads. A person who signs in needs one made with --maintainer.")


@command.command()
def revoke(name: Name, db: Db = None) -> None:
    """Stop a token working. The runs that it sent stay until `forget --token NAME`."""
    revoke_token(open_store(db, create=False), name)
    say(f"Revoked the token of {name}.")


@command.command("list")
def list_(json: Json = False, db: Db = None) -> None:
    """List tokens, with the number of runs that each name has sent."""
    tokens = list_tokens(open_store(db, create=False))
    if json:
        print_json(tokens)
    elif tokens:
        rows = [
            (t.name, _allowed(t), t.created_at.date(), t.revoked_at and t.revoked_at.date(), t.runs) for t in tokens
        ]
        print_table(("name", "may", "created", "revoked", "runs"), rows, right=["runs"])
    else:
        say("No tokens yet. Make one with: vkwatch token create NAME")


def _allowed(token: Token) -> str:
    if token.maintainer:
        return "sign in and upload"
    return f"upload as {listed(token.machines, word='or')}" if token.machines else "upload"
