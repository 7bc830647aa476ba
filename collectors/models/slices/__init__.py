"""Slices: a few layers with a real model's shapes and tensor types, and random weights.

A slice runs the model's kernels, needs no download, and is written in seconds. header.py reads what any GGUF says of
itself, and catalog.py describes the built-in models. cut.py reduces a header to a few layers, and weights.py writes it.
files.py joins them, and keeps each slice in the cache.
"""
