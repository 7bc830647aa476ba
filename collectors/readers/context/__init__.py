"""What the text around the rows says of them.

`processes` divides a log among its processes, `outcome` finds how each ended, `commands` reads its command line, and
`profiles` makes rows of the perf logger's graphs. `variants` turns captions to labels, and `repeats` keeps apart
whatever else is unlike.
"""
