"""The DuckDB store. All of vkwatch's SQL is here, and migrations/ defines its tables.

database.py opens the file. ingest.py adds runs, forget.py removes them, and derive.py updates builds and series.
queries.py and results.py answer general questions about a selection.py; each other module serves the feature it names.
"""
