import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from factories import GPU, MODEL, subject
from pastes import as_csv, as_jsonl, banner, read, records, table
from vkwatch.data.model.hardware import Device
from vkwatch.data.model.mainline import merge_builds, positions
from vkwatch.data.model.runs import Build
from vkwatch.data.model.series import Aliases, Topic, derive_series

NO_ALIASES = Aliases()


def derived(*subjects, aliases=NO_ALIASES):
    return derive_series([Topic("box", "default", one) for one in subjects], aliases)


def grouping(*subjects, **options):
    """[0, 0, 1] where the first two are one series and the third another."""
    ids = [series.id for series in derived(*subjects, **options)]
    return [list(dict.fromkeys(ids)).index(one) for one in ids]


def first(text, **options):
    return read(text, **options)[0].measurements[0].subject


def test_formats_and_a_live_run_are_one_series():
    written = first(as_jsonl(records()))
    live = replace(
        written,
        device=replace(written.device, id="1002:1234", memory_class="full_bar"),
        model=replace(written.model, digest="d1"),
        backend="Vulkan,BLAS",
        settings=written.settings | {"n_gpu_layers": "999"},
    )
    compared = first(banner() + "Model\tTest\tt/s master\tt/s PR\nllama 7B Q4_0\tpp512\t1.5\t2.5\n")
    shown = first(banner() + table(build=5000).replace("pp512", "pp 512"), name="llama-7b-q4_0.md")
    assert grouping(shown, written, first(as_csv(records())), live, compared) == [0] * 5
    assert derived(live, shown)[1].memory_class == "full_bar"


def test_drivers_part_series_and_names_do_not():
    names = [("Card 1 (RADV X)", "radv"), ("AMD Card 1 (RADV Y)", "radv"), ("Card 1", "AMDVLK"), ("Card 1", None)]
    assert grouping(*(subject(device=Device(name=name, driver=driver)) for name, driver in names)) == [0, 0, 1, 1]
    assert grouping(subject(), subject(device=None)) == [0, 1]


def test_twin_cards_stay_apart():
    assert grouping(*(subject(device=replace(GPU, id=slot)) for slot in ("a", "b", None))) == [0, 1, 2]
    assert grouping(*(subject(settings={"devices": name}) for name in ("Vulkan0", "Vulkan1"))) == [0, 1]
    assert grouping(subject(), subject(settings={"devices": "Vulkan0"})) == [0, 0]


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ([{"ngl": 99}, {"ngl": 999}, {"ngl": -1}, {"ngl": 20}], [0, 0, 0, 1]),
        ([{"fa": 0}, {}, {"fa": 1}], [0, 0, 1]),
        ([{"mmap": 0, "build": 7670}, {"build": 7938}, {"mmap": 0, "build": 8577}, {"build": 9000}], [0, 0, 0, 1]),
        ([{"build": 7670}, {"build": 7938}, {"build": 8577}], [0, 0, 0]),
        ([{"mmap": 0}, {"lm": "none", "fa": 0, "build": 11000}, {"fa": 0, "build": 11000}], [0, 0, 1]),
        ([{"fa": 0, "build": 11000}, {"build": 11000}, {"fa": -1, "build": 11000}], [0, 1, 1]),
        ([{}, {"knob": 1}, {"knob": 2}], [0, 1, 2]),
        ([{}, {"threads": 4}, {"threads": 8}], [0, 0, 1]),
    ],
)
def test_settings_of_markdown(tables, expected):
    assert grouping(*(first(table(**{"build": 6000} | columns)) for columns in tables)) == expected


def test_a_new_field_parts_series_only_where_it_is_seen_to_differ():
    old, new, other = (first(as_jsonl(records(**fields))) for fields in ({}, {"knob": 1}, {"knob": 2}))
    assert grouping(old, new) == [0, 0]
    assert grouping(old, new, other) == [0, 0, 1]
    assert derived(old)[0].id == derived(old, new, other)[0].id


def models(*changes):
    return [subject(model=replace(MODEL, **change)) for change in changes]


def test_a_label_may_change_but_not_the_family_or_the_quantisation():
    labels = ("llama 1B F16", "llama ?B F16", "llama 1B BF16", "other 1B F16")
    subjects = models(*({"label": label} for label in labels))
    assert grouping(*subjects) == [0, 0, 1, 2]
    assert derived(*subjects)[1].model == "llama 1B F16"


def test_models_that_share_a_label_get_names_that_tell_them_apart():
    assert [series.model for series in derived(*models({}, {"size_bytes": 2**32}))] == [
        "llama 1B Q8_0 (1.22 GiB)",
        "llama 1B Q8_0 (4.00 GiB)",
    ]
    chat, coder = models({"file": "chat-00001-of-00002.gguf"}, {"file": "coder.gguf"})
    assert [series.model for series in derived(chat, coder)] == ["llama 1B Q8_0 (chat)", "llama 1B Q8_0 (coder)"]
    assert derived(chat)[0].id == derived(chat, coder)[0].id
    assert grouping(
        *models({"file": "a.gguf", "digest": "1"}, {"file": "b.gguf", "digest": "1"}, {"file": "b.gguf"})
    ) == [0, 0, 0]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["a/Llama-7B-Q4_0__radv.log", "b/llama-7b-q4_0-00001-of-00002.md", "Llama-Coder-7B-Q4_0__radv.log"],
            [0, 0, 1],
        ),
        (["b5000-llama-7b-q4_0.log", "before-llama-7b-b5001-q4_0-run2.log", "llama-bench-2025-01-02.log"], [0, 0, 0]),
    ],
)
def test_the_names_of_logs_part_only_the_models_that_they_name(names, expected):
    assert grouping(*(first(table(), name=name) for name in names)) == expected


def test_aliases_join_models_and_drivers():
    subjects = models({"file": "old.gguf"}, {"file": "new.gguf"}, {"label": "llama 2B Q8_0", "parameters": 2 * 10**9})
    assert grouping(*subjects) == [0, 1, 2]
    assert grouping(*subjects, aliases=Aliases(model={"old.gguf": "new.gguf", "llama 2B Q8_0": "new.gguf"})) == [
        0,
        0,
        0,
    ]
    other = subject(device=replace(GPU, driver="mesa"))
    assert grouping(subject(), other, aliases=Aliases(driver={"mesa": "RADV"})) == [0, 0]


VARIED = st.builds(
    subject,
    st.sampled_from(["pp512", "tg128"]),
    backend=st.sampled_from([None, "Vulkan", "ROCm"]),
    settings=st.dictionaries(st.sampled_from(["use_mmap", "flash_attn", "n_threads"]), st.sampled_from("01")),
    model=st.sampled_from([MODEL, replace(MODEL, file="a.gguf"), replace(MODEL, file="b.gguf"), None]),
)


@given(st.lists(VARIED, min_size=2, max_size=12))
def test_one_id_is_one_series_and_never_holds_a_contradiction(subjects):
    found = derived(*subjects)
    for one, series in zip(subjects, found, strict=True):
        for other, its in zip(subjects, found, strict=True):
            if series.id == its.id:
                assert series == its
                assert all(other.settings.get(name, value) == value for name, value in one.settings.items())
                assert one.backend == other.backend or None in (one.backend, other.backend)


def test_history_is_in_the_order_of_numbers_and_holds_no_variants():
    builds = [
        Build(number=5001),
        Build(commit="abc5000", number=5000),
        Build(commit="abcdef1"),
        Build(number=3000, label="fork"),
    ]
    assert positions(dict(enumerate(builds))) == {1: 0, 0: 1}
    assert merge_builds({1: builds[1], 2: Build(number=5000), 3: Build(commit="abc50001f")}) == {1: [1, 3, 2]}
