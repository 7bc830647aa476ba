"""A real `vkwatch serve` on loopback."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx


class Server:
    def __init__(self, *arguments, port=0, env=None, **options):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (it lives as long as the server)
        command = [Path(sys.executable).with_name("vkwatch"), "serve", "--port", port, *arguments]
        self.process = subprocess.Popen(list(map(str, command)), stderr=self._log, env=env, **options)
        try:
            self.port = self._announced_port()
            self.url = f"http://127.0.0.1:{self.port}"
            assert httpx.get(f"{self.url}/api/health", timeout=60).status_code == 200
        except BaseException:
            self.kill()
            raise

    def _announced_port(self):
        for _ in range(1200):
            if found := re.search(r"is at http://\S+:(\d+)", self.log):
                return int(found[1])
            assert self.process.poll() is None, self.log
            time.sleep(0.1)
        raise TimeoutError(self.log)

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
