"""One runner's night: update, measure, confirm, bisect, deliver and alert.

`night` runs the steps. `checkout` finds the newest commit, `skipped` those that were passed over, and `suite` what is
measured at each. `delivery` takes the runs to a server or a folder. `outcome` records what happened, and `summary`
writes that as Markdown and JSON. To enrol a machine, `preview` says what a night would do, and `timer` schedules it.
"""
