"""Made-up profiles for tests."""

from vkwatch.data.model.profiles import OpTiming, Profile
from vkwatch.data.model.runs import Build, Model, Slice
from vkwatch.data.model.series import Series

SLICE = Model(label="8b slice", slice=Slice(model="llama-8b", layers=4, whole_layers=32))


def make_profile(ops, test="tg128", per_layer=None, model=SLICE):
    """`ops` maps a name to its calls and its microseconds a call, which is one figure or one for each process."""
    timings = {}
    for op, (calls, values) in ops.items():
        about = {"machine": "box", "device": "GPU", "device_id": "1", "driver": "radv", "policy": "default"}
        series = Series(
            id=op,
            benchmark="profile",
            model=model.label,
            model_facts=model,
            test=test,
            unit="us",
            op=op,
            calls=calls,
            **about,
        )
        timings[op] = OpTiming(series, values if isinstance(values, list) else [values])
    return Profile(Build(), timings, per_layer)
