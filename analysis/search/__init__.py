"""Find the first bad commit from noisy runs, given a function that runs a commit. docs/bisecting.md has an outline.

`bisection` offers `find_first_bad` and `Search`, which return a `verdict`. A search keeps its `runs`, weighs them with
one of the `models` into a `posterior`, and makes its `choice` of the next run, which a `prior` may steer.
`speeds` notices a machine that has two, and `thresholds` holds the tuning.
"""
