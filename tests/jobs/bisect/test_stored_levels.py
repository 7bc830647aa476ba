from vkwatch.data.model.runs import Build, Failure, Measurement, Run, Subject
from vkwatch.data.store.bisections import stored_levels
from vkwatch.data.store.ingest import add_runs
from vkwatch.data.store.selection import Selection


def test_stored_levels_are_build_values_without_controls_or_commits_that_never_compiled(store):
    crash, broken = Failure(kind="crash", signature="SIGSEGV"), Failure(kind="build", signature="error")
    rows = [(1, value, "history", None) for value in (20.0, 20.2, 34.0)]
    rows += [(1, 5.0, "control", None), (1, None, "history", crash), (2, None, "history", crash)]
    rows += [(3, None, "history", broken)]
    subject = Subject(benchmark="command", test="bench")
    runs = [
        Run(
            id=f"run-{index}",
            machine="box",
            build=Build(number=number),
            measurements=(Measurement(subject=subject, value=value),),
            purpose=purpose,
            failure=failure,
        )
        for index, (number, value, purpose, failure) in enumerate(rows)
    ]
    add_runs(store, runs)
    [levels] = stored_levels(store, Selection(machine="box"), None)
    assert {level.build.number: (level.value, level.working) for level in levels} == {1: (20.2, 0.75), 2: (None, 0)}
