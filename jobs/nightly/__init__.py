"""One runner's night: update, measure, confirm, bisect, deliver and alert.

`night` runs the steps. `checkout` chooses the commits and `suite` what is measured at each. `delivery` takes the runs
to a server or a folder. `outcome` records what happened, and `summary` writes that as Markdown and JSON.
"""
