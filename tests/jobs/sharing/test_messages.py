import re

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from alerting import alert, drop
from factories import GPU
from histories import crash, noisy, runs_of
from vkwatch.data.store.ingest import add_runs
from vkwatch.jobs.sharing.messages import truncated


def test_imported_text_mentions_nobody_and_adds_no_markup(github, store):
    hostile = "\x1b[31m\x07@octocat #12 <img src=x> [a](http://example.invalid) --> `" + "x" * 400
    drop(store, machine=hostile, device=replace(GPU, name=hostile))
    add_runs(store, runs_of(noisy([50] * 4), 300))
    failed = [crash(build, signature=hostile) for build in (304, 305, 306)]
    log = "```\n@octocat\n" + "y" * 70_000
    add_runs(store, [replace(run, failure=replace(run.failure, log=log)) for run in failed])
    assert alert(github, store) == ["opened", "opened"]
    for issue in github.issues:
        note, _, text = issue["body"].partition("\n")
        assert note.count("-->") == 1
        prose = text.split("````")[0].replace("<sub>", "").replace("</sub>", "")
        assert "octocat" in prose
        assert not re.search(r"@\w|#\d|(?<!\\)[<\[]", prose)
        assert not re.search(r"@\w|#\d|`", issue["title"])
        assert not re.search("[\x1b\x07]", issue["title"] + issue["body"])


@given(st.lists(st.text(max_size=60), max_size=20).map("\n".join), st.integers(40, 400))
def test_truncated_text_fits_and_keeps_whole_lines(text, most):
    cut = truncated(text, most)
    assert len(cut) <= most
    kept = cut.removesuffix("\n\n(Cut short here, to fit.)")
    assert not kept or f"{text}\n".startswith(f"{kept}\n")
