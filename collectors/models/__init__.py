"""The models to measure: `files` finds, downloads or makes one, and `random_weights` writes those that it makes."""
