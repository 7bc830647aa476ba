"""One process for the pages and the API, with Streamlit's open defaults closed before it starts."""

import gc
import os
import re
import socket
import sys
import webbrowser
from pathlib import Path

import streamlit as st
import uvicorn
from starlette.routing import Mount

from ...data.config import section
from ...data.errors import VkwatchError
from ...data.store.database import Store
from .api import api
from .guard import Guard
from .sign_in import sign_in_routes
from .site import ServeSettings, Site
from .warming import kept_warm

_HERE = Path(__file__).parent
_STREAMLIT = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": "false",
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "global.disableWidgetStateDuplicationWarning": True,  # the address sets every control, the pager included
    "logger.hideWelcomeMessage": True,
    "runner.magicEnabled": False,
    "server.baseUrlPath": "/",
    "server.fileWatcherType": "none",
    "server.headless": True,
    # Guard checks origins instead: Streamlit's own check asks an outside service for this machine's address.
    "server.enableCORS": False,
    "server.enableXsrfProtection": False,
    "theme.base": str(_HERE / "theme.toml"),
}


def serve(store: Store, host: str = "127.0.0.1", port: int = 8501, open_browser: bool = False) -> None:
    """Serve until interrupted. Port 0 takes a free one."""
    site = Site.running = Site(store, section("serve", ServeSettings), host)
    with store.session():
        pass  # a store that cannot be opened fails here, not on the first visit
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise VkwatchError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from error
    port = listener.getsockname()[1]

    limit = site.settings.max_upload_mib
    _configure(_STREAMLIT | {"server.address": host, "server.port": port, "server.maxUploadSize": limit})
    routes = [Mount("/api", api(site)), *sign_in_routes(site)]
    app = Guard(st.App(_HERE.parent / "app.py", routes=routes), site)

    shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
    url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
    print(f"vkwatch is at {url} (Ctrl-C stops it)", file=sys.stderr, flush=True)
    if open_browser:
        webbrowser.open(url)
    config = uvicorn.Config(
        app,
        lifespan="on",
        log_level="warning",
        ws_max_size=limit * 2**20,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=5,
    )
    gc.set_threshold(50_000, 20, 20)  # by default, a large page spends a quarter of its time looking for cycles
    with kept_warm(store):
        uvicorn.Server(config).run([listener])


def _configure(options: dict[str, object]) -> None:
    """Set Streamlit's options through its documented variables, and never serve if one did not take."""
    for name, value in options.items():
        os.environ[f"STREAMLIT_{re.sub(r'[.]|(?<=[a-z])(?=[A-Z])', '_', name).upper()}"] = str(value)
    for name, value in options.items():
        if name != "theme.base" and str(st.get_option(name)) != str(value):  # a theme replaces its file's name
            raise VkwatchError(f"Streamlit {st.__version__} did not take its option {name}, so nothing is served.")
