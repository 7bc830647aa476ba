"""The script that Streamlit runs for every click. A script is in no package, so its import is absolute."""

from vkwatch.dashboard.views.frame import run_app  # pyright: ignore[reportMissingImports]

run_app()
