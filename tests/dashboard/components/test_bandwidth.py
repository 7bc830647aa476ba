import plotly.graph_objects as go

from vkwatch.dashboard.components.bandwidth import curves_of, transfer_series, transfers_of
from vkwatch.dashboard.figures.curves import bandwidth_figure, sweep_figure


def test_a_policys_bandwidth_follows_it_out_of_a_small_bar(fleet):
    transfers, _ = transfers_of(fleet, frozenset(transfer_series(fleet)))
    by_memory = {curve.name: curve for curve in curves_of(fleet, transfers, "gpu_read", True)}
    by_policy = curves_of(fleet, transfers, "gpu_read", False)
    assert list(by_memory) == ["DL+HV+HC (default)", "DL (device-local)", "HV+HC (prefer-host)", "HV+HC+CA"]
    assert max(by_memory["DL+HV+HC (default)"].values) == 2**26 and max(by_policy[0].values) == 2**30
    assert by_policy[-1].style == by_memory["HV+HC (prefer-host)"].style == fleet.palette["prefer-host"]
    layout = go.Figure(bandwidth_figure(by_policy, "GB/s").to_dict()).layout
    assert (layout.xaxis.type, layout.yaxis.type, layout.yaxis.title.text) == ("log", "log", "GB/s")
    assert go.Figure(sweep_figure(by_policy, "size", "GB/s").to_dict()).layout.xaxis.title.text == "size"
