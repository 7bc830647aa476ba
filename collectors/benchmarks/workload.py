"""What to measure, apart from the build, the policy and the device."""

from msgspec import field

from ...data.model.measure import Better
from ...data.model.record import Record


class Workload(Record, frozen=True, kw_only=True):
    """One process's work. Each benchmark reads its own fields, and fills in what is empty or None."""

    bench: str = "llama-bench"
    tests: tuple[str, ...] = ()  # named as in results: pp512, tg128 @ d4096, pp512+tg128, host_read
    quick: bool = False
    arguments: tuple[str, ...] = ()  # passed to the program as they are
    timeout: float = 1800  # seconds, for one process
    check: str | None = None  # a shell command; where it fails, the run is wrong_output
    check_output: bool = False  # whether logits or ops that are not the CPU's make it so too

    # llama-bench, profile and server
    model: str | None = None  # as models/files.py opens it; None for random weights
    with_profiles: bool = False  # whether the default suite, which takes the place of no model, has them
    ops_only: bool = False  # whether a slice's profile leaves out the second process, which times a layer
    settings: dict[str, str] = field(default_factory=dict)  # one value each, by llama-bench's JSON names
    repetitions: int | None = None  # samples inside one process

    # ops
    op: str | None = None  # as ops/choice.py reads it
    cases: tuple[str, ...] = ()  # of those, only these, by their whole names

    # transfer and ggml-transfer
    sizes: tuple[int, ...] = ()

    # server
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    turns: int | None = None

    # command
    command: str | None = None
    metric: str | None = None  # a regular expression; None for the last number printed
    wall_time: bool = False
    name: str | None = None
    unit: str | None = None
    better: Better = "higher"

    @property
    def default_tokens(self) -> tuple[int, int]:
        """The lengths of a prompt and of a reply, where the user gives none."""
        return (64, 16) if self.quick else (512, 128)
