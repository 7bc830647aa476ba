"""Tokens for runners and maintainers. The store keeps only hashes: a fast one is enough for 256 random bits."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ..errors import VkwatchError
from ..model.record import Record
from .database import NOW, Connection, Store


class Rights(Record, frozen=True):
    """What a token allows. Every token uploads."""

    name: str
    maintainer: bool  # may also sign in, to read a private server, triage and import
    machines: list[str]  # it uploads only as these; as any, if there are none


class Token(Rights, frozen=True):
    created_at: datetime
    revoked_at: datetime | None
    runs: int


def create_token(store: Store, name: str, maintainer: bool = False, machines: Sequence[str] = ()) -> str:
    if not re.fullmatch(r"\w[\w .@-]{0,99}", name):
        raise VkwatchError("A token's name is up to 100 letters, digits, spaces and . _ @ -")
    if maintainer and machines:
        raise VkwatchError("A maintainer can import as any machine, so only a runner's token can be tied to some.")
    token = f"vkw_{secrets.token_urlsafe(32)}"
    with store.transaction() as connection:
        if connection.execute("FROM tokens WHERE name = ? AND revoked_at IS NULL", [name]).fetchall():
            raise VkwatchError(f"{name} has a token already. To replace it, first run: vkwatch token revoke {name}")
        connection.execute(
            f"INSERT INTO tokens VALUES (?, sha256(?), {NOW}, NULL, ?, ?)", [name, token, maintainer, list(machines)]
        )
    return token


def revoke_token(store: Store, name: str) -> None:
    with store.transaction() as connection:
        revoke = f"UPDATE tokens SET revoked_at = {NOW} WHERE name = ? AND revoked_at IS NULL"
        if connection.execute(revoke, [name]).fetchall() == [(0,)]:
            raise VkwatchError(f"{name} has no token in use. `vkwatch token list` shows them.")


def list_tokens(store: Store) -> list[Token]:
    with store.session() as connection:
        rows = connection.execute("""
            SELECT name, maintainer, machines, created_at, revoked_at,
                (SELECT count(*) FROM receipts WHERE uploader = name)
            FROM tokens ORDER BY name, created_at
        """).fetchall()
    return [Token(*row) for row in rows]


def token_rights(store: Store, token: str | None) -> Rights | None:
    """None unless the token is in use."""
    if not token:
        return None
    query = "SELECT name, maintainer, machines FROM tokens WHERE sha256 = sha256(?) AND revoked_at IS NULL"
    with store.session() as connection:
        row = connection.execute(query, [token]).fetchone()
    return Rights(*row) if row else None


def revoked_tokens(store: Store) -> list[tuple[Any, ...]]:
    """Whole rows, for `keep_revoked` in another store."""
    with store.session() as connection:
        return connection.execute("FROM tokens WHERE revoked_at IS NOT NULL").fetchall()


def keep_revoked(connection: Connection, revoked: Sequence[tuple[Any, ...]]) -> None:
    for name, sha256, *rest in revoked:
        connection.execute("DELETE FROM tokens WHERE sha256 = ?", [sha256])
        connection.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", [name, sha256, *rest])
