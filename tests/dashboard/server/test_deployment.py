"""The deployment in docs/hosting.md, with the text that is printed there."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from playwright.sync_api import expect, sync_playwright

from browsing import go_to, ready
from command import VKWATCH
from factories import make_run
from serving import Server
from vkwatch.data.bundle import append_to_bundle

MANUAL = (Path(__file__).parents[3] / "docs/hosting.md").read_text(encoding="utf-8")
# Caddy makes its own certificate, and keeps it and itself to this test.
ON_LOOPBACK = """{
    admin off
    default_bind 127.0.0.1
    local_certs
    skip_install_trust
    auto_https disable_redirects
}
"""


def block_with(words):
    return next(block for block in re.findall(r"```\w*\n(.*?)```", MANUAL, re.DOTALL) if words in block)


@contextmanager
def behind_caddy(name, port):
    """Gives the certificate to trust."""
    site = block_with("reverse_proxy").replace("vkwatch.example.org", name).replace("8501", str(port))
    Path("Caddyfile").write_text(ON_LOOPBACK + site)
    root = Path(os.environ["XDG_DATA_HOME"], "caddy/pki/authorities/local/root.crt")
    with subprocess.Popen(["caddy", "run", "--config", "Caddyfile"]) as caddy:
        try:
            for _ in range(600):
                with suppress(OSError, httpx.TransportError):
                    httpx.get(f"https://{name}/api/health", verify=ssl.create_default_context(cafile=root))
                    break
                time.sleep(0.1)
            yield root
        finally:
            caddy.kill()


def test_behind_a_proxy_with_tls_one_can_sign_in_upload_and_use_a_page(vkwatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        name = f"localhost:{free.getsockname()[1]}"
    Path("vkwatch.toml").write_text(f"[serve]\nhosts = ['{name}']\nprivate = true")
    runner = vkwatch("token", "create", "runner").stdout.strip()
    maintainer = vkwatch("token", "create", "ann", "--maintainer").stdout.strip()
    append_to_bundle(Path("night.vkw"), [make_run(machine="new-box")])
    with Server() as server, behind_caddy(name, server.port) as root, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(ignore_https_errors=True)
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        page.goto(f"https://{name}/failures")
        page.get_by_label("Token").fill(maintainer)
        page.get_by_role("button", name="Sign in").click()
        ready(page, "Failures")
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]
        env = {"VKWATCH_TOKEN": runner, "SSL_CERT_FILE": str(root)}
        assert vkwatch("upload", "night.vkw", "--url", f"https://{name}", "--json", env=env).json["new_runs"] == 1
        expect(go_to(page, "Machines")).to_contain_text("new-box")


def test_systemd_accepts_the_unit():
    Path("vkwatch.service").write_text(block_with("[Service]").replace("/opt/vkwatch/bin/vkwatch", VKWATCH))
    checked = subprocess.run(["systemd-analyze", "verify", "./vkwatch.service"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "vkwatch.service" not in checked.stderr  # an unknown key is only a warning
