"""Bytes to text, for every reader."""

from charset_normalizer import from_bytes

# What terminals, PowerShell and spreadsheets write. Latin-1 takes any bytes, so there is always an answer.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decode_text(data: bytes) -> str:
    # Tables and logs look like noise to a detector made for prose, hence the high threshold and the short sample.
    return str(from_bytes(data, 1, 32, 9.0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best() or "")
