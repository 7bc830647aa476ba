"""What the text around the rows says of them.

`processes` divides a log among its processes, `outcome` finds how each ended, `profiles` makes rows of the perf
logger's graphs, and `variants` turns captions to labels.
"""
