-- The measurements of the runs up to this key have been sorted by subject; see sorting.py.
CREATE TABLE sorted_runs AS SELECT 0 AS last_key;
