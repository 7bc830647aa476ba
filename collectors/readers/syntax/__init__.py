"""Notations, whatever they hold: `markup` (HTML and other traces of pasting), `json_`, `sql` and `cells` (numbers)."""
