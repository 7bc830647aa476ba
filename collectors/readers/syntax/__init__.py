"""Notations, whatever they hold: `markup` (the traces of pasting), `html_`, `json_`, `sql` and `cells` (numbers)."""
