"""The dashboard, the JSON API and the static report. Each package imports only from those listed below it.

views       the Streamlit pages, which `app.py` runs
server      the HTTP server: the API, the checks on every request, and sign-in
report      the overview and the changes as a static site, or as Markdown
components  cards, tables and sections as HTML, shared by the pages and the report
figures     Plotly charts and SVG sparklines
"""
