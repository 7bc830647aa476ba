"""Made-up runs for tests."""

from vkwatch.data.model.hardware import Device
from vkwatch.data.model.runs import Build, Measurement, Model, Policy, Run, Subject

GPU = Device(name="Test GPU", driver="radv", memory_class="small_bar")
MODEL = Model(label="llama 1B Q8_0", size_bytes=1_310_000_000, parameters=1_240_000_000, dense=True)


def subject(test="tg128", **fields):
    usual = {"benchmark": "llama-bench", "unit": "t/s", "device": GPU, "model": MODEL, "backend": "Vulkan"}
    return Subject(test=test, **usual | fields)


def make_run(build=5000, values=None, *, policy="default", machine="box", device=GPU, **fields):
    """`build` is a number or a Build; `values` maps a test's name to its value."""
    return Run(
        machine=machine,
        build=Build(number=build) if isinstance(build, int) else build,
        policy=Policy(policy),
        measurements=tuple(
            Measurement(subject=subject(test, device=device), value=value)
            for test, value in (values or {"tg128": 50.0}).items()
        ),
        **fields,
    )
