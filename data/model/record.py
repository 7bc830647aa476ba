"""What all records share: JSON encoding and identity by content."""

import hashlib

import msgspec

_encoder = msgspec.json.Encoder(order="sorted")


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out of the JSON, so a new optional field changes no digest."""


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


def digest(value: object) -> str:
    return hashlib.sha256(_encoder.encode(value)).hexdigest()[:24]
