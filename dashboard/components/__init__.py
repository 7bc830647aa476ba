"""What the pages and the static report are assembled from. Nothing here needs Streamlit.

Data:      `snapshot` caches what is read from the store; `spreadsheet` writes CSV.
Basics:    `markup` builds escaped HTML, `addresses` makes links, `names` and `labels` present a series or a build.
Sections:  `overview`, `cards` (changes in a list), `evidence` (one change), `news` (what happened when),
           `grid`, `panels` (timelines),
           `ratios` (a comparison), `waterfall` (where its time went), `ops` (profiles), `bandwidth`
           (transfers) and `hardware` (a machine).
"""
