"""`vkwatch demo`."""

import os
import re
import subprocess
from contextlib import contextmanager

import httpx

from browsing import PAGES, browsing, go_to
from vkwatch.data.store.queries import list_series
from vkwatch.jobs.demo import SAMPLE, demo_store


@contextmanager
def demo(**variables):
    """Its address, and what it said before it opened."""
    command = ["vkwatch", "demo", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            said = ""
            while not (found := re.search(r"is at (http://\S+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield found[1], said
        finally:
            process.kill()


def test_the_demo_measures_this_machine_and_every_page_has_something_to_show(store):
    with demo() as (url, said), browsing(url) as page:
        page.goto(url)
        for name in PAGES[:-1]:
            assert go_to(page, name).locator(".empty").count() == 0, name
    assert "Measuring the memory of" in said
    here = [series for series in list_series(demo_store()).values() if series.memory_class == "software"]
    assert {"host_read", "host_write"} <= {series.test for series in here}
    assert not store.path.exists()


def test_with_no_vulkan_device_it_says_so_and_still_opens(tmp_path):
    assert list(SAMPLE.glob("*.vkw"))
    with demo(VK_DRIVER_FILES=str(tmp_path / "none.json")) as (url, said):
        assert "No Vulkan device" in said
        assert httpx.get(f"{url}/api/changes", timeout=60).json()
