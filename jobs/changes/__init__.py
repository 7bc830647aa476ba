"""Changes as the commands use them.

`current` keeps them up to date and triages them, `breakdowns` says where their time went, and `confirm` reruns them.
"""
