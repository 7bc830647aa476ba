"""Check that a build computes the right logits, since a faster build may be a broken one.

`perplexity` gets the logits out of a build of any age, and `check` compares them with those of the CPU.
"""
