"""llama.cpp's official releases as a source of builds, so that measuring needs no checkout and no compiler.

`downloads` is the source. It gets each archive from the `site`, which is GitHub or a mirror, and `archives` knows what
they are called and how to unpack them.
"""
