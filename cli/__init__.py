"""The commands. Each is a module or a package with a function `command`, which parses, calls a job and prints.

main.py lists them, and options/ holds what several of them share.
"""
