import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from vkwatch.collectors.models.files import open_model
from vkwatch.collectors.models.hub import _choose_file
from vkwatch.data.errors import VkwatchError

HUB_FILES = [
    "README.md",
    "m-Q4_K_M.gguf",
    "m-Q8_0-00001-of-00002.gguf",
    "m-Q8_0-00002-of-00002.gguf",
    "mmproj-Q8_0.gguf",
]


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own name."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        listing = [{"type": "file", "path": file, "size": len(file), "oid": "0"} for file in HUB_FILES]
        body = (json.dumps(listing) if "/api/" in self.path else name).encode()
        self.send_response(200 if "/owner/model/" in self.path else 404)
        for header in (("ETag", hashlib.sha1(body).hexdigest()), ("X-Repo-Commit", "a" * 40)):
            self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def test_a_model_is_known_by_its_content(tmp_path):
    made = open_model("random:tiny", print)
    copy = Path(shutil.copy(made.path, tmp_path / "copy.gguf"))
    assert open_model(str(copy), print).facts.digest == made.facts.digest
    assert (made.facts.parameters, made.facts.dense, made.facts.random_weights) == (459_392, True, True)
    time.sleep(0.02)  # file times are that coarse
    copy.write_bytes(copy.read_bytes()[:-1] + b"x")
    assert open_model(str(copy), print).facts.digest != made.facts.digest
    with pytest.raises(VkwatchError, match="no model file"):
        open_model("absent.gguf", print)


def test_hub_names_download_the_right_files_and_work_offline_afterwards(tmp_path):
    script = """if True:
        import sys
        from vkwatch.collectors.models.files import open_model
        from vkwatch.data.errors import VkwatchError
        for name in sys.argv[1:]:
            try:
                print(open_model(name, lambda text: None).path.read_text())
            except VkwatchError as error:
                print(str(error)[:15])
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        env |= {"no_proxy": "*", "HF_HUB_DISABLE_TELEMETRY": "1"}

        def opened(*names, **more):
            command = [sys.executable, "-c", script, *(f"hf:owner/{name}" for name in names)]
            return subprocess.check_output(command, env=env | more, text=True).splitlines()

        found = opened("model", "model:q8_0", "model/m-Q4_K_M.gguf", "model:F16", "absent")
        assert found == [HUB_FILES[1], HUB_FILES[2], HUB_FILES[1], "Name one model ", "Cannot download"]
        assert opened("model:Q8_0", HF_HUB_OFFLINE="1") == [HUB_FILES[2]]
        hub.shutdown()


@pytest.mark.parametrize(
    ("files", "wanted", "chosen"),
    [
        ("m-Q8_0 m-Q4_K_M n-Q4_K_M", None, "m-Q4_K_M"),
        ("m-F16 m-Q8_0", None, "m-Q8_0"),
        ("imatrix mmproj-F16 m-F16 m-Q2_K", None, "m-F16"),
        ("eagle3-m-Q8_0 mtp-m-Q8_0 m-Q8_0", "q8_0", "m-Q8_0"),
        ("m-BF16 m-F16", "F16", "m-F16"),
    ],
)
def test_a_hub_file_is_chosen_as_llama_cpp_chooses(files, wanted, chosen):
    assert _choose_file([f"{name}.gguf" for name in files.split()], wanted, "owner/model") == f"{chosen}.gguf"
