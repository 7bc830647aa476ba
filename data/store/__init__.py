"""The DuckDB store. All of vkwatch's SQL is here, and migrations/ defines its tables.

database.py opens the file, in the order that turns.py keeps, and draft.py keeps it readable during a long write.
ingest.py adds runs, forget.py removes them, derive.py updates builds and series, and sorting.py keeps reads short.
queries.py and results.py answer general questions about a selection.py; each other module serves the feature it names.
"""
