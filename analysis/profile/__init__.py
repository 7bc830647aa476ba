"""Where a graph's time went between two profiles, and what that means for a whole model.

names.py reads an op's name, and pairing.py matches the ops of two graphs across fusions and renames. breakdown.py sets
them side by side with a verdict, projection.py scales a slice up to its model, and text.py puts both into words.
"""
