"""`vkwatch report`: `site` writes static HTML pages, and `markdown` one Markdown page. Neither needs Streamlit."""
