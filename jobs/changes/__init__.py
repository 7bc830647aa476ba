"""Changes as the commands use them: `current` keeps them up to date and triages them, and `confirm` reruns them."""
