from pathlib import Path

import pytest

from vkwatch.data.config import section
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.series import Aliases


def test_settings_as_notepad_saves_them():
    Path("vkwatch.toml").write_text('[aliases.machine]\nold = "new"\n', encoding="utf-8-sig", newline="\r\n")
    assert section("aliases", Aliases).machine == {"old": "new"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[aliases.machine]\nold\u00a0= "new"'.encode(), r"line 2.*old\\xa0="),
        ("[aliases]".encode("utf-16"), "not UTF-8"),
        (b"[alias]", r"unknown section \[alias\]"),
        (b"[aliases.gpu]", "unknown field `gpu`"),
    ],
)
def test_bad_settings_name_their_cause(content, cause):
    Path("vkwatch.toml").write_bytes(content)
    with pytest.raises(VkwatchError, match=cause):
        section("aliases", Aliases)
