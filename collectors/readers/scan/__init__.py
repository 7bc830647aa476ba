"""Find the results in a text.

`sections` walks through its lines, `layouts` cuts a table's lines into cells, `graphs` gathers the perf
logger's lines, and `captions` reads the rest.
"""
