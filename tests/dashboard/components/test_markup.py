from vkwatch.dashboard.components.markup import linkified, outside_link, table


def test_only_web_addresses_become_links():
    assert "<a" not in outside_link("x", "javascript:alert(1)") + table(["<a>"], [["<a>"]])
    assert linkified("<b> see https://example.org/a?b=1&c=2.").startswith(
        '&lt;b&gt; see <a href="https://example.org/a?b=1&amp;c=2"'
    )
