"""Share results beyond one store: as a file, with a vkwatch server, and on GitHub.

`export` writes files and `upload` sends runs. `issues` and `alerts` keep GitHub current, in the words of `messages`,
from the changes that `findings` reads and `matching` recognises. `remote` and `github` are the clients, over `http`.
"""
