"""`vkwatch bisect`: real builds and runs around the search of analysis/search.

`job.bisect` carries out a request, and `change` makes one from a stored change. `history` decides which `ranges` of
commits to search, and `survey` on which model. In each, `bisector` picks one of the `symptoms` and searches for its
step, steered by `prior`, with all `runs` stored as they end. `by_op` searches by the op that the `profiles` blame
instead. `checks` then tries workarounds, and `findings` and `report` put the result into words.
"""
