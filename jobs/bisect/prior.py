"""How suspect each commit is before it is run: by the files, text and op that it changes, and by stored results."""

import re
from statistics import median

from ...analysis.profile.names import parse_op
from ...analysis.search.prior import favour, favour_stored_steps, is_shader_of, weight_by_paths
from ...collectors.backends.vulkan import VULKAN
from ...data.store.bisections import stored_levels
from ...data.store.selection import Selection
from .ranges import CommitRange
from .runs import RunLog
from .symptoms import FailureSymptom, Symptom


def prior_weights(
    runs: RunLog, span: CommitRange, symptom: Symptom, first: int, last: int, op: str | None
) -> list[float]:
    texts = list(span.base.policy.variables)
    before, after = (runs.readings(span, symptom, index, at_least=1) for index in (first, last))
    if isinstance(symptom, FailureSymptom):
        texts += re.findall(r"(?:GGML_ASSERT|assert)\([^\0]+\)$", symptom.failure.signature)
        ratio = 2 if symptom.improvement else 0  # of the share of runs that work
    else:
        ratio = median(after) / median(before) if after and before and median(before) else 1

    oldest, newest = span.groups[0][0], span.groups[-1][-1]
    mentioning = {key for text in texts for key in span.base.source.mentioning(text, oldest, newest)}
    weights = [weight_by_paths(group[0].paths, VULKAN.name) for group in span.groups]
    weights = favour(weights, {index for index, group in enumerate(span.groups) if group[0].key in mentioning})
    if op:
        op = parse_op(op).op.upper()
        commits = list(enumerate(group[0] for group in span.groups))[1:]
        # Its functions and pipelines in ggml-vulkan.cpp have the op's name in lower case, and its cases in upper.
        touching = span.base.source.touching(
            op.removesuffix("_EXT"), f"*ggml-{VULKAN.name.lower()}.cpp", oldest, newest
        )
        changed = ((index, path) for index, commit in commits for path in commit.paths or ())
        shaders = {index for index, path in changed if is_shader_of(path, op, VULKAN.name)}
        weights = favour(weights, shaders | {index for index, commit in commits if commit.key in touching})
    return favour_stored_steps(weights, _stored_values(runs, span, symptom), ratio)


def _stored_values(runs: RunLog, span: CommitRange, symptom: Symptom) -> dict[int, float]:
    """By index, from whichever of this machine's series for the symptom has the most builds in the range."""
    subject = symptom.subject
    selection = Selection(
        machine=runs.measurer.machine_of(span.base),
        device=subject.device and subject.device.name,
        policy=span.base.policy.name,
        benchmark=subject.benchmark,
        test=subject.test,
    )
    builds = [(index, revision.build) for index, group in enumerate(span.groups) for revision in group]
    best: dict[int, float] = {}
    for series in stored_levels(runs.measurer.store, selection, subject.size_bytes, subject.op):
        values = {}
        for stored in series:
            index = next((index for index, build in builds if build.is_same(stored.build)), None)
            value = stored.working if isinstance(symptom, FailureSymptom) else stored.value
            if index is not None and value is not None:
                values[index] = value
        best = max(best, values, key=len)
    return best
