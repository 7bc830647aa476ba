"""llama-bench's tests, such as pp512, tg128 @ d4096 or pp512+tg128, and the graphs that each one runs."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from .series import USUAL_SETTINGS

_NAME = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: ?@ ?d(\d{1,9}))?")


class Tokens(NamedTuple):
    """The tokens of one test."""

    prompt: int
    generated: int
    depth: int = 0  # in the cache before the timing starts

    @property
    def name(self) -> str:
        name = "+".join(f"{kind}{count}" for kind, count in (("pp", self.prompt), ("tg", self.generated)) if count)
        return f"{name} @ d{self.depth}" if name and self.depth else name

    def graphs(self, settings: Mapping[str, str]) -> int:
        """One for each micro-batch of the prompt, and one for each generated token."""
        sizes = (settings.get(name, "") for name in ("n_batch", "n_ubatch"))
        usual = (USUAL_SETTINGS[name] for name in ("n_batch", "n_ubatch"))
        batch, micro = (
            int(size if size.isdecimal() and int(size) else n) for size, n in zip(sizes, usual, strict=True)
        )
        full_batches, rest = divmod(self.prompt, batch)
        return full_batches * math.ceil(batch / micro) + math.ceil(rest / micro) + self.generated

    def graph_microseconds(self, tokens_a_second: float, settings: Mapping[str, str]) -> float:
        return 1e6 * (self.prompt + self.generated) / tokens_a_second / self.graphs(settings)


def parse_test(name: str | None) -> Tokens | None:
    match = _NAME.fullmatch((name or "").strip().lower())
    tokens = match and Tokens(*(int(count or 0) for count in match.groups()))
    return tokens if tokens and tokens.name else None


def canonical_test(test: str | None) -> str | None:
    """Equal for tests that run the same graph. Each generated token does, so tg4 and tg128 are both tg1."""
    tokens = parse_test(test)
    return tokens._replace(generated=1).name if tokens and not tokens.prompt else test
