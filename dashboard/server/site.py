"""One running server: its store, and the [serve] section of vkwatch.toml."""

from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, ClassVar

from msgspec import Meta

from ...data.model.record import Record
from ...data.store.database import Store
from ...data.store.tokens import token_owner

COOKIE = "vkwatch_token"
SIGN_IN = "/sign-in"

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

    # `serve` sets it, since Streamlit has no way to pass an argument to the script that draws the pages.
    running: ClassVar["Site"]

    @property
    def is_personal(self) -> bool:
        """Whether only this machine can reach it, so that its user needs no sign-in."""
        return is_loopback(self.address) and not self.settings.hosts and not self.settings.private

    def may_write(self, token: str | None) -> bool:
        return self.is_personal or token_owner(self.store, token) is not None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
