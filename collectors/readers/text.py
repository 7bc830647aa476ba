"""Bytes to text, for every reader."""

from charset_normalizer import from_bytes

# What terminals, PowerShell and spreadsheets write. Latin-1 takes any bytes, so there is always an answer.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode_text(data: bytes) -> str:
    # Tables and logs look like noise to a detector made for prose, so it gets one byte to judge: the first encoding
    # that fits then wins. NULs are what is left of a crash's unwritten pages, or of UTF-16 that has no mark.
    matches = from_bytes(data, steps=1, chunk_size=1, threshold=9, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return str(matches.best()).replace("\0", "")
