"""Tokens for runners and maintainers. The store keeps only hashes: a fast one is enough for 256 random bits."""

import re
import secrets
from datetime import datetime

from ..errors import VkwatchError
from ..model.record import Record
from .database import NOW, Store


class Token(Record, frozen=True):
    name: str
    created_at: datetime
    revoked_at: datetime | None
    runs: int


def create_token(store: Store, name: str) -> str:
    if not re.fullmatch(r"\w[\w .@-]{0,99}", name):
        raise VkwatchError("A token's name is up to 100 letters, digits, spaces and . _ @ -")
    token = f"vkw_{secrets.token_urlsafe(32)}"
    with store.transaction() as connection:
        if connection.execute("FROM tokens WHERE name = ? AND revoked_at IS NULL", [name]).fetchall():
            raise VkwatchError(f"{name} has a token already. To replace it, first run: vkwatch token revoke {name}")
        connection.execute(f"INSERT INTO tokens VALUES (?, sha256(?), {NOW}, NULL)", [name, token])
    return token


def revoke_token(store: Store, name: str) -> None:
    with store.transaction() as connection:
        revoke = f"UPDATE tokens SET revoked_at = {NOW} WHERE name = ? AND revoked_at IS NULL"
        if connection.execute(revoke, [name]).fetchall() == [(0,)]:
            raise VkwatchError(f"{name} has no token in use. `vkwatch token list` shows them.")


def list_tokens(store: Store) -> list[Token]:
    with store.session() as connection:
        rows = connection.execute("""
            SELECT name, created_at, revoked_at, (SELECT count(*) FROM runs WHERE uploader = name)
            FROM tokens ORDER BY name, created_at
        """).fetchall()
    return [Token(*row) for row in rows]


def token_owner(store: Store, token: str | None) -> str | None:
    """The name of a token that is in use."""
    if not token:
        return None
    with store.session() as connection:
        row = connection.execute("SELECT name FROM tokens WHERE sha256 = sha256(?) AND revoked_at IS NULL", [token])
        return next((name for (name,) in row.fetchall()), None)
