"""Share compiled shaders between commits and trees, as ccache shares object files.

A commit that adds one shader changes the generator, and the build system then compiles all two thousand again.
`launcher` gives a build a program to run in place of glslc, and `cached_glslc` is that program.
"""
