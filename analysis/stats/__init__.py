"""Statistics on plain numbers, which know nothing of builds or devices.

- `noise`: the one model of noise, and its estimators.
- `steps`: `detect_changes`, which finds where a series changes level.
- `segmentation`: the fit of flat levels that `steps` rests on.
- `thresholds`: the tuned numbers of those two.
- `compiling`: how their loops come to be compiled.
- `arrays`: the kinds of array, and many short ranges of one as a table.
"""
