"""Notations, whatever they hold: `markup` (HTML and the traces of pasting), `json_`, `sql` and `cells` (numbers)."""
