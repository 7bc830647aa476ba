"""Work of several steps, which joins collectors, the store and analysis.

measure/ runs benchmarks, and import_.py reads saved output. changes/, compare/ and bisect/ answer questions.
nightly/ does all of that for a runner, and sharing/ sends the results to a server, a file or GitHub.
"""
