"""One running server: its store, and the [serve] section of vkwatch.toml."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Annotated, ClassVar
from urllib.parse import urlencode

from msgspec import Meta

from ...data.model.record import Record
from ...data.store.database import Store
from ...data.store.tokens import token_rights

COOKIE = "vkwatch_token"
SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"

Positive = Annotated[int, Meta(gt=0)]


class ServeSettings(Record, frozen=True, forbid_unknown_fields=True):
    hosts: tuple[str, ...] = ()  # public names that a proxy serves this under
    private: bool = False  # reading needs a token too
    max_upload_mib: Positive = 16
    max_unpacked_mib: Positive = 64
    requests_per_minute: Positive = 1200  # to the API, from one address


@dataclass(frozen=True)
class Site:
    store: Store
    settings: ServeSettings
    address: str
    # The cookies of those who have signed out. An open page keeps the cookie that it was loaded with.
    signed_out: set[str] = field(default_factory=set)

    # `serve` sets it, since Streamlit has no way to pass an argument to the script that draws the pages.
    running: ClassVar["Site"]

    @property
    def is_personal(self) -> bool:
        """Whether only this machine can reach it, so that its user needs no sign-in."""
        return is_loopback(self.address) and not self.settings.hosts and not self.settings.private

    def visitor(self, cookie: str | None) -> str | None:
        """The name of the maintainer who is signed in. A cookie is a token, a dot and a mark of this one sign-in."""
        rights = cookie and cookie not in self.signed_out and token_rights(self.store, cookie.partition(".")[0])
        return rights.name if rights and rights.maintainer else None

    def may_write(self, cookie: str | None) -> bool:
        return self.is_personal or self.visitor(cookie) is not None


def sign_in_address(onward: str) -> str:
    """The sign-in page, which then leads on to this address of the site."""
    return SIGN_IN if onward == "/" else f"{SIGN_IN}?{urlencode({'next': onward})}"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
