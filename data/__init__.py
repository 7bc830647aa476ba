"""The bottom layer: the records that everything else exchanges, and the two forms in which they are kept.

model/ defines the records and their identity, store/ keeps them in DuckDB, and bundle.py writes them to a file.
sample/ is the demo's history. config.py, errors.py, privacy.py and text.py serve every layer.
"""
