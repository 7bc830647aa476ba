import json
import shutil
from pathlib import Path

import pytest

from mirror import Mirror

TABLE = """| model | size | params | backend | ngl | test | t/s |
|---|--:|--:|---|--:|--:|--:|
| Qwen 通义 7B Q4_0 | 3.56 GiB | 6.74 B | Vulkan | 99 | tg128 | {speed} ± 0.10 |

build: abc{build} ({build})
"""


def test_results_are_imported_listed_and_compared(vkwatch):
    for build, speeds in ((5000, (50.0, 50.2, 49.9)), (5001, (25.0, 25.1, 24.9))):
        for speed in speeds:
            # As PowerShell 5 redirects it.
            Path(f"büro {speed}.md").write_text(TABLE.format(build=build, speed=speed), encoding="utf-16")
    vkwatch("import", *Path().glob("*.md"), "--machine", "büro")
    rows = json.loads(vkwatch("results", "--json"))
    assert (len(rows), rows[0]["machine"], rows[0]["model"]) == (6, "büro", "Qwen 通义 7B Q4_0")
    assert "通义" in vkwatch("results")
    [row] = json.loads(vkwatch("compare", "b5000", "b5001", "--json"))["rows"]
    assert row["ratio"] == pytest.approx(0.5)


def test_a_folder_of_binaries_is_measured(vkwatch, stand_in):
    (folder := Path("my builds/llama-b5000-bin")).mkdir(parents=True)
    shutil.copy(stand_in, folder / f"llama-bench{stand_in.suffix}")
    (folder / "release.txt").write_text("5000 42.5")
    options = "--test", "tg16", "--model", "random:tiny", "--processes", "1", "--no-confirm", "--json"
    [row] = json.loads(vkwatch("run", "--bin", folder, *options))
    assert (row["build_number"], row["value"]) == (5000, 42.5)


def test_a_bisect_of_releases_names_the_first_slow_one(vkwatch, stand_in, monkeypatch):
    with Mirror() as mirror:
        monkeypatch.setenv("VKWATCH_RELEASES", mirror.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for number in (9000, 9001, 9003, 9004, 9005, 9007):
            facts = f"{number} {50 if number < 9004 else 25}"
            mirror.add(number, {f"llama-bench{stand_in.suffix}": stand_in.read_bytes(), "release.txt": facts})
        options = "--test", "tg16", "--model", "random:tiny", "--no-workarounds", "--json"
        result = json.loads(vkwatch("bisect", "--good", "b9000", "--bad", "b9007", *options))
    assert (result["last_good"], result["first_bad"]) == ("abc9003", "abc9004")  # the commits that they print
