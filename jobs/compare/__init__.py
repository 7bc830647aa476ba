"""Compare two builds, policies or drivers: from the runs in the store (`stored`), or by measuring now (`live`).

`profiles` reads the store's op times for the first.
"""
