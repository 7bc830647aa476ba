import pytest

from vkwatch.dashboard.components.labels import build_links
from vkwatch.data.model.runs import Build

COMMIT = "54468f4bfb9332d1f59d5fd90f2930435a7027f3"
HOME = "https://github.com/ggml-org/ggml"


@pytest.mark.parametrize(("number", "text"), [(7, "b7 54468f4bf"), (None, "54468f4bf commit")])
def test_a_build_shows_its_hash_once_and_links_to_its_commit(number, text):
    links = build_links(Build(commit=COMMIT, number=number, repository=HOME))

    assert links.striptags() == text
    assert f'href="{HOME}/commit/{COMMIT}"' in links
