"""Which switches and flags make one build faster on one device.

setups       what can be changed, and which changes are worth a run
search       the fastest setup, in few runs
workarounds  the setups that undo a regression, or make it vanish
text         those in words
fleet        switches that win on many devices of a vendor or a driver
"""
