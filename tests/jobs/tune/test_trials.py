import pytest

from vkwatch.analysis.tune.setups import DEFAULTS, Move
from vkwatch.data.model.runs import Measurement, Run, Subject
from vkwatch.jobs.tune.trials import Trials


def tg100(seconds, samples):
    subject = Subject(benchmark="llama-bench", test="tg100", unit="t/s")
    return Run(machine="m", seconds=seconds, measurements=(Measurement(subject=subject, value=1, samples=samples),))


@pytest.mark.parametrize(
    ("seconds", "samples", "processes"),
    [
        (1, (500, 500, 500), 1),
        (11, (30, 30, 30), 1),  # only slow
        (11, (500, 500, 500), 2),  # it compiled shaders before its samples
        (11, (10, 500, 500), 2),  # or in the first
        (11, (10,), 2),  # which a lone sample cannot rule out
    ],
)
def test_a_long_first_process_is_repeated_unless_its_samples_explain_it(monkeypatch, seconds, samples, processes):
    trials, taken = Trials(None, None, DEFAULTS), []
    trials.runs[DEFAULTS] = [tg100(1, (500, 500, 500))]
    monkeypatch.setattr(trials, "_process", lambda *_: taken.append(tg100(seconds, samples)) or taken[-1])
    trials.take(DEFAULTS.after(Move("GGML_VK_PREFER_HOST_MEMORY", "1")))
    assert len(taken) == processes
