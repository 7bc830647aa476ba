"""Which of a machine's models are the same model, and a name for each that tells it from the others.

A label cannot decide it: `gpt-oss ?B` became `gpt-oss 120B`, and was also the 20B's. What stays put is the family,
the quantisation, and the size and parameter count as Markdown rounds them. Where fine-tunes share all of those, their
files tell them apart.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .runs import Model

_QUANTISATION = re.compile(r"\b(?:[IT]?Q\d\w*|B?F16|F32|[MN][XV]FP4)\b")


class KnownModel(NamedTuple):
    id: str
    name: str | None
    facts: Model


def identify_models(models: Sequence[Model | None], aliases: Mapping[str, str]) -> list[KnownModel | None]:
    """Identify each of these models. Pass them oldest first, so that one keeps its id when a similar one arrives."""
    distinct = [model for model in dict.fromkeys(models) if model]
    shapes: dict[str, list[Model]] = defaultdict(list)
    for model in distinct:
        if shape := _shape(model):
            shapes[shape].append(model)
    groups = {
        f"{shape}, {file}" if order else shape: members
        for shape, alike in shapes.items()
        for order, (file, members) in enumerate(_by_file(alike).items())
    }
    whole = {name: list(members) for name, members in groups.items()}
    for model in distinct:
        if not _shape(model):
            fitting = [name for name, members in whole.items() if any(_fits(model, other) for other in members)]
            groups.setdefault(fitting[0] if len(fitting) == 1 else _partial_id(model), []).append(model)

    known = _renamed(_named({name: _combined(members) for name, members in groups.items()}), groups, aliases)
    found = {model: known[name] for name, members in groups.items() for model in members}
    return [model and found[model] for model in models]


def _shape(model: Model) -> str | None:
    """The family, quantisation, size and parameter count, if the source gave enough."""
    if model.size_bytes is None or model.parameters is None:
        return None
    count = f"{model.parameters / 1e9:.2f} B" if model.parameters >= 1e9 else f"{model.parameters / 1e6:.2f} M"
    label = model.label or ""
    quantisation = _QUANTISATION.search(_short(label))
    return " ".join([*label.lower().split()[:1], *([quantisation[0]] if quantisation else []), _size(model), count])


def _size(model: Model) -> str:
    size = model.size_bytes or 0
    return f"{size / 2**30:.2f} GiB" if size >= 2**30 else f"{size / 2**20:.2f} MiB"


def _short(label: str) -> str:
    """compare-llama-bench.py writes `Q4_K - Medium` as `Q4_K_M`."""
    return re.sub(r" [-–—] (?:(S)mall|(M)edium|(L)arge)\b", r"_\1\2\3", label)


def _stem(file: str) -> str:
    return re.sub(r"(?i)(-\d{5}-of-\d{5})?(\.gguf)?$", "", file)


def _file_key(model: Model) -> str | None:
    return model.file and re.sub(r"[\W_]", "", _stem(model.file).lower())


def _by_file(alike: list[Model]) -> dict[str | None, list[Model]]:
    """Split models of one shape by their files.

    A name without .gguf was taken from a log's file name. It can tell two logs apart, but not a log from a real file.
    """
    contents: dict[str | None, set[str]] = defaultdict(set)
    for model in alike:
        contents[_file_key(model)].update([model.digest] if model.digest else [])

    def file_identity(model: Model) -> str | None:
        digests = contents[_file_key(model)] if model.file else ()
        return model.digest or (next(iter(digests)) if len(digests) == 1 else _file_key(model))

    logged = {file_identity(m) for m in alike if m.file and not m.digest and not m.file.lower().endswith(".gguf")}
    real = {file_identity(m) for m in alike if m.digest or (m.file and m.file.lower().endswith(".gguf"))}
    if len(logged) <= 1 and len(real) <= 1:
        return {None: alike}
    parts: dict[str | None, list[Model]] = defaultdict(list)
    for model in alike:
        parts[file_identity(model)].append(model)
    return parts


def _fits(partial: Model, whole: Model) -> bool:
    """Whether a table or a crash log that gives less of a model could mean this one."""
    if partial.digest and whole.digest:
        return partial.digest == whole.digest
    if partial.size_bytes is not None and _size(partial) != _size(whole):
        return False
    if partial.file and whole.file and (whole.file.endswith(".gguf") or not partial.label):
        return _file_key(partial) == _file_key(whole)
    return partial.label is not None and _short(partial.label) == _short(whole.label or "")


def _partial_id(model: Model) -> str:
    if model.digest:
        return model.digest
    file = model.file if model.file and (model.file.endswith(".gguf") or not model.label) else None
    parts = (model.label and _short(model.label), _size_detail(model), file and _stem(file))
    return ", ".join(filter(None, parts))


def _combined(members: list[Model]) -> Model:
    """The report that says most about the model, under the newest label that states a size."""
    fullest = max(reversed(members), key=lambda m: (bool(m.digest), bool(_shape(m)), (m.file or "").endswith(".gguf")))
    labels = [m.label for m in members if m.label and bool(_shape(m)) == bool(_shape(fullest))]
    label = max(reversed(labels), key=lambda text: "?" not in text, default=None)
    file = fullest.file or next((m.file for m in members if m.file), None)
    return replace(fullest, label=label, file=file)


def _named(models: dict[str, Model]) -> dict[str, KnownModel]:
    """Name each model by its label. Where labels are equal, add the size, then the file, then the digest."""
    names = {key: model.label or model.file for key, model in models.items()}
    for detail in (_size_detail, _file_detail, _digest_detail):
        holders = defaultdict(list)
        for key, name in names.items():
            holders[name].append(key)
        for name, keys in holders.items():
            details = {key: detail(models[key]) for key in keys}
            if len(set(details.values())) > 1:
                names |= {key: f"{name} ({text})" for key, text in details.items() if text}
    return {key: KnownModel(key, names[key], model) for key, model in models.items()}


def _size_detail(model: Model) -> str | None:
    return _size(model) if model.size_bytes else None


def _file_detail(model: Model) -> str | None:
    return model.file and _stem(model.file)


def _digest_detail(model: Model) -> str | None:
    return model.digest and model.digest[-8:]


def _renamed(
    known: dict[str, KnownModel], groups: dict[str, list[Model]], aliases: Mapping[str, str]
) -> dict[str, KnownModel]:
    """An alias names a model as it is shown, by its file, or by a label that it alone has. One name is one model."""
    labels = Counter(label for members in groups.values() for label in {model.label for model in members})
    wanted: dict[str, str] = {}
    for key, members in groups.items():
        spellings = [known[key].name, *(m.file for m in members), *(m.label for m in members if labels[m.label] == 1)]
        if new := next((aliases[old] for old in spellings if old and old in aliases), None):
            wanted[key] = new
    owners = {
        name: known[key]
        for key, members in groups.items()
        for name in (known[key].name, *(m.file for m in members))
        if name and key not in wanted
    }
    return known | {key: owners.setdefault(new, known[key]._replace(name=new)) for key, new in wanted.items()}
