"""What the policies in the store set."""

import msgspec

from .database import Store


def policy_variables(store: Store, machine: str, policy: str) -> dict[str, str]:
    """As in that machine's newest run under the policy. Empty if it has none under these names."""
    with store.session() as connection:
        [(variables,)] = connection.execute(
            "SELECT arg_max(variables, key) FROM runs WHERE machine = ? AND policy = ?", [machine, policy]
        ).fetchall()
    return msgspec.json.decode(variables or "{}")
