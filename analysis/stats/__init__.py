"""Statistics on plain numbers, which know nothing of builds or devices.

- `noise`: the one model of noise, and its estimators.
- `steps`: `detect_changes`, which finds where a series changes level. It loads Numba.
- `segmentation`: the fit of flat levels that `steps` rests on.
- `thresholds`: the tuned numbers of those two.
- `windows`: many short ranges of an array, as one table.
"""
