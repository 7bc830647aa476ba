"""Try switches and flags on this machine.

trials       runs of one point under many setups, inside a time budget
job          `tune`: search, confirm the winner, and see what it costs elsewhere
workarounds  what undoes a regression, for a bisection or a change
"""
