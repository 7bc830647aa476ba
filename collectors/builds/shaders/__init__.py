"""Spend less of a build on ggml's shaders, with the same bytes in the end.

A commit that adds one shader changes the generator, and the build system then compiles all two thousand again.
`cached_glslc` shares them between commits and trees, as ccache shares object files, and `as_strings` shortens their way
through the C++ compiler. `launcher` gives a build those two programs.
"""
