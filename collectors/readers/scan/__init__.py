"""Find the results in a text.

`sections` walks through its lines, `layouts` cuts a table's lines into cells, and `captions` reads the other lines.
"""
