from vkwatch.dashboard.figures.style import policy_palette


def test_a_policy_keeps_its_look_as_others_arrive():
    earlier, later = policy_palette(["mine", "prefer-host"]), policy_palette(["mine", "default", "yours"])
    assert earlier.items() <= later.items()
    assert len({look.colour for look in later.values()}) == len({look.symbol for look in later.values()}) == 6
