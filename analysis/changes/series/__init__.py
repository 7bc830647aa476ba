"""What each series shows by itself. docs/detection.md explains the method.

- `summarise`: the way in, from the runs of a batch of series to a `Summary` of each.
- `findings`: the records that come out.
- `families`: which series must be analysed together.
- `histories`: runs in the order of history, with one value for each build.
- `scatter`: each series' noise, and its outliers.
- `steps`: where speed steps, and how surely.
- `reruns`: which results are worth a rerun, and which drops their reruns bear out.
- `speed`: those steps as regressions, recoveries and improvements.
- `drift`, `failures`, `placement`, `pairs`, `joins`: the other kinds of finding.
- `ops`: what an op's findings mean for its graph.
- `thresholds`: every tuned number.
"""
