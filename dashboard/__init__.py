"""Streamlit pages, Plotly figures, the upload API and the static report."""
