from vkwatch.dashboard.figures.style import policy_palette


def test_a_policy_keeps_its_style_as_others_arrive():
    earlier, later = policy_palette(["mine", "prefer-host"]), policy_palette(["mine", "default", "yours"])
    assert earlier.items() <= later.items()
    assert len({style.colour for style in later.values()}) == len({style.symbol for style in later.values()}) == 6
