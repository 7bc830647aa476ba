import pytest

from factories import make_run, subject
from fleet import STEP
from vkwatch.dashboard.components.grid import cell_texts, grid_rows
from vkwatch.data.model.runs import Build, Failure, Measurement, Run


def cells(snapshot, baseline=None):
    rows = grid_rows(snapshot, snapshot.find_build(baseline))
    return {(m.series.machine, m.series.policy, m.series.test, *m.series.settings): m for row in rows for m in row}


def test_grid_sets_the_newest_mainline_build_against_the_baseline(fleet):
    assert cells(fleet)["desk", "default", "tg128"].speed == pytest.approx(14.7 / 50, rel=0.03)
    assert cells(fleet, f"b{STEP}")["desk", "default", "tg128"].speed == pytest.approx(1, rel=0.03)
    assert cell_texts([cells(fleet)["laptop", "default", "pp512", "n_ubatch"]]) == ("fails", None)


def test_grid_takes_a_longer_time_as_slower(snapshot_of):
    def timed(number, seconds):
        what = subject("decode", unit="s", better="lower")
        return Run(machine="box", build=Build(number=number), measurements=(Measurement(subject=what, value=seconds),))

    assert cell_texts(list(cells(snapshot_of([timed(1000, 13.0), timed(1001, 40.0)])).values())) == (
        "-67.5%",
        "40 s",
    )


def test_a_cell_says_how_many_series_its_mean_is_of(snapshot_of):
    def run(number, values):
        found = (Measurement(subject=subject(settings={"n_ubatch": str(n)}), value=v) for n, v in enumerate(values, 1))
        return Run(machine="box", build=Build(number=number), measurements=tuple(found))

    [row] = grid_rows(snapshot_of([run(1000, [10.0, 10.0]), run(1001, [5.0, 5.0, 7.0, 7.0, 7.0])]), None)
    assert cell_texts(row) == ("-50.0%", "mean of 2, 3 new")


def test_a_build_with_wrong_output_is_no_baseline(snapshot_of):
    wrong = Run(
        machine="box",
        build=Build(number=1000),
        failure=Failure(kind="wrong_output", signature="wrong output"),
        measurements=(Measurement(subject=subject(), value=90.0), Measurement(subject=subject("verify"), value=None)),
    )
    move = cells(snapshot_of([wrong, make_run(1001), make_run(1002, {"tg128": 40.0})]))["box", "default", "tg128"]
    assert (move.before, move.value) == (50, 40)
