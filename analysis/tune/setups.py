"""A setup is the variables and flags that llama.cpp is run with. A move changes one of them."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

from ...data.model.flags import SETTING_FLAGS
from ...data.model.hardware import Gpu
from ...data.model.runs import Build, Policy
from ...data.model.series import USUAL_SETTINGS
from ..memory import placement
from ..memory.switches import BLOCK_SIZE, NODES_PER_SUBMIT, as_ggml_reads, is_diagnostic, is_switch

# By llama-bench's JSON names, in the order in which they are tried. A small -b would hide what -ub does.
FLAGS = {name: SETTING_FLAGS[name].short for name in ("n_batch", "flash_attn", "n_ubatch")}
# As llama-server and llama-cli have them.
DEFAULT_FLAGS = {"n_batch": USUAL_SETTINGS["n_batch"], "flash_attn": "1", "n_ubatch": USUAL_SETTINGS["n_ubatch"]}

_OTHER_VALUES = {
    "n_batch": ("512", "4096"),
    "flash_attn": ("0",),
    "n_ubatch": ("1024", "2048", "256", "128"),
    BLOCK_SIZE: (str(256 * 2**20),),  # what fits a small BAR
    NODES_PER_SUBMIT: ("10", "1000"),
}


class Move(NamedTuple):
    name: str  # a variable, or a key of FLAGS
    value: str | None  # None unsets a variable

    @property
    def is_flag(self) -> bool:
        return self.name in FLAGS

    @property
    def text(self) -> str:
        if self.is_flag:
            return f"{FLAGS[self.name]} {self.value}"
        return f"no {self.name}" if self.value is None else f"{self.name}={self.value}"


class Setup(frozenset[tuple[str, str]]):
    """Names with their values. Every flag has one."""

    @classmethod
    def of(cls, variables: Mapping[str, str], flags: Mapping[str, str]) -> "Setup":
        return cls({**variables, **DEFAULT_FLAGS, **flags}.items())

    @classmethod
    def of_run(cls, variables: Mapping[str, str], settings: Mapping[str, str]) -> "Setup":
        """From a result's settings, which leave out those that are as usual."""
        return cls.of(variables, {name: settings.get(name, USUAL_SETTINGS[name]) for name in FLAGS})

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, value in sorted(self) if name not in FLAGS}

    @property
    def flags(self) -> dict[str, str]:
        return {name: value for name, value in sorted(self) if name in FLAGS}

    def after(self, move: Move) -> "Setup":
        kept = [pair for pair in self if pair[0] != move.name]
        return Setup(kept if move.value is None else [*kept, (move.name, move.value)])

    def moves_from(self, other: "Setup") -> list[Move]:
        own, others = dict(self), dict(other)
        return [Move(name, own.get(name)) for name in sorted(own | others) if own.get(name) != others.get(name)]

    def text_from(self, other: "Setup") -> str:
        """What to set, or to add to the command, to get from the other to this one."""
        return " ".join(move.text for move in self.moves_from(other))

    def effect(self, gpu: Gpu | None, build: Build, prompt: int) -> Hashable:
        """Equal for two setups that must act alike on this device, in tests with prompts up to this long."""
        flags, policy = self.flags, Policy(variables=as_ggml_reads(self.variables))
        batch = min(int(flags["n_batch"]), prompt)
        memory = placement.effect(gpu, policy, build) if gpu else frozenset(policy.variables.items())
        return memory, flags["flash_attn"], batch, min(int(flags["n_ubatch"]), batch)


DEFAULTS = Setup.of({}, {})


def moves(start: Setup, known: Collection[str]) -> list[Move]:
    """All that is worth trying on a build that reads the `known` variables. Undoing what the start sets comes first."""
    undoing = DEFAULTS.moves_from(start)
    return list(dict.fromkeys([*undoing, *_flag_moves(), *_variable_moves(known)]))


def _flag_moves() -> Iterator[Move]:
    for name in FLAGS:
        yield from (Move(name, value) for value in (DEFAULT_FLAGS[name], *_OTHER_VALUES[name]))


def _variable_moves(known: Collection[str]) -> Iterator[Move]:
    for name in sorted(known):
        if not is_diagnostic(name):
            yield from (Move(name, value) for value in (("1",) if is_switch(name) else _OTHER_VALUES.get(name, ())))
