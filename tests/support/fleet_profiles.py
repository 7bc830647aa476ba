"""Made-up profiles of a slice, on the fleet's `desk`. GLU slows at STEP, and attention's gain hides part of it."""

import random

from factories import subject
from fleet import SMALL_BAR, STEP, build, environment
from profiles import SLICE
from vkwatch.data.model.runs import Measurement, Run

PRODUCT = "MUL_MAT_VEC q4_K m=14336 n=1 k=4096"  # 33 MB of weights
ATTENTION = "FLASH_ATTN_EXT dst(128,32,1,1),  q(128,1,32,1),  k(128,256,8,1),  v(128,256,8,1),  m(256,1,1,1)"
# Calls in a graph, and microseconds a call before STEP and from then on.
OPS = {PRODUCT: (8, 700, 700), ATTENTION: (4, 100, 50), "GLU": (4, 100, 400), "ADD": (2, 10, 10)}
OUTSIDE = 500, 900


def profile_runs(speed_test="tg32"):
    noise, runs = random.Random(2), []
    for number in range(STEP - 8, STEP + 4):
        shared = {"machine": "desk", "build": build(number), "environment": environment(SMALL_BAR)}
        about = {"device": SMALL_BAR.device, "model": SLICE}
        times = {op: after if number >= STEP else before for op, (_, before, after) in OPS.items()}
        graph = sum(OPS[op][0] * time for op, time in times.items()) + OUTSIDE[number >= STEP]
        for _ in range(3):
            ops = tuple(
                Measurement(
                    subject=subject(
                        "tg32", benchmark="profile", unit="us", better="lower", op=op, calls=OPS[op][0], **about
                    ),
                    value=time * noise.gauss(1, 0.002),
                )
                for op, time in times.items()
            )
            speed = Measurement(subject=subject(speed_test, **about), value=1e6 / graph * noise.gauss(1, 0.002))
            runs += [Run(measurements=ops, **shared), Run(measurements=(speed,), **shared)]
    return runs
