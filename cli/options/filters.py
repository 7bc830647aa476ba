"""The options that narrow a command to a part of the store."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any

from typer import Option

from ...data.store.selection import Selection
from .common import Command, with_parameters

OnlyDriver = Annotated[str | None, Option("--driver", help="Only this driver.")]

_FILTERS = {  # by Selection's fields
    "machine": Annotated[str | None, Option("--machine", help="Only this machine.")],
    "device": Annotated[str | None, Option("--device", help="Only devices with this in their name.")],
    "backend": Annotated[str | None, Option("--backend", help="Only this backend, such as Vulkan or ROCm.")],
    "driver": OnlyDriver,
    "policy": Annotated[str | None, Option("--policy", help="Only this policy.")],
    "benchmark": Annotated[str | None, Option("--bench", help="Only this benchmark.")],
    "model": Annotated[str | None, Option("--model", help="Only models with this in their name.")],
    "test": Annotated[str | None, Option("--test", help="Only this test, such as tg128.")],
    "build": Annotated[str | None, Option("--build", help="Only this build: b4678, a hash or a label.")],
}


def with_filters(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Put these options in the place of a command's parameter `only`, which receives them as a Selection."""
    filters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _FILTERS.items()
        if name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def flattened(**values: Any) -> None:
            only = Selection(**{p.name: values.pop(p.name) for p in filters})
            command(only=only, **values)

        own = inspect.signature(command).parameters.values()
        return with_parameters(flattened, [each for p in own for each in (filters if p.name == "only" else [p])])

    return decorate
