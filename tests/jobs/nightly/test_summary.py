from msgspec.structs import replace

from factories import make_run
from vkwatch.data.model.runs import Build
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.nights import results_of
from vkwatch.data.text import markdown_text
from vkwatch.jobs.nightly.outcome import Outcome
from vkwatch.jobs.nightly.summary import summary_markdown


def runs_at(build, *values, purpose="history"):
    return [replace(make_run(build, {"tg128": value}), purpose=purpose) for value in values]


def result_row(store, runs):
    """The test, its value and its number of runs."""
    add_runs(store, runs)
    markdown = summary_markdown(Outcome("box", runs=runs, results=results_of(store, runs)))
    return [cell.strip() for cell in markdown.strip("|\n").split("|")[-3:]]


def test_a_result_is_the_builds_value_with_confirming_runs_and_no_controls(store):
    add_runs(store, runs_at(5000, 20.0, 20.1, purpose="confirm") + runs_at(5000, 90.0, 91.0, purpose="control"))
    assert result_row(store, runs_at(5000, 20.2, 20.4, 34.0)) == ["tg128", "20.2 t/s", "5"]


def test_a_result_with_no_build_is_tonights_alone(store):
    add_runs(store, runs_at(Build(), 50.0, 51.0, 52.0))
    assert result_row(store, runs_at(Build(), 10.0, 11.0)) == ["tg128", "10.5 t/s", "2"]


def test_a_night_with_no_runs_says_so(store):
    assert "Nothing was measured." in summary_markdown(Outcome("box", results=results_of(store, [])))


def test_the_measured_builds_hash_is_given_once():
    for build, text in (
        (Build(number=5000, commit="a" * 40), "Measured b5000 (aaaaaaaaa, Title) in 1 run."),
        (Build(commit="a" * 40), "Measured aaaaaaaaa (Title) in 1 run."),
    ):
        outcome = Outcome("box", head=build, title="Title", runs=runs_at(build, 20.0))
        assert markdown_text(text) in summary_markdown(outcome)
