"""Is B faster than A? Two builds, policies or drivers, set side by side.

`sides` says what A and B name, and `pairing` which of their samples belong together. For stored runs, `choice` picks
the series and builds; for fresh ones, `rounds` measures in turn. `rows` judges each pair by its `interval`, and
`graphs` says where a row's time went. `verdict` sums up, `notes` adds caveats, and `bandwidth` explains speeds.
`tables`, `text` and `json_` present it all. Every tuned number is in `thresholds`.
"""
