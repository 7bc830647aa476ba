import os
import subprocess
import sys
import tempfile
from pathlib import Path

TAKE = """
import os, sys
from vkwatch.collectors.machine.lock import machine_lock
os.umask(0o077)
if os.getuid() == 0:
    os.setuid(int(sys.argv[1]))
with machine_lock(sys.exit), machine_lock(sys.exit):
    print("held")
"""


def test_a_second_user_takes_the_lock_that_the_first_made():
    """Only root can be two users. For anyone else, a file that cannot be written stands in for another's."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o1777)
        lock = Path(folder, "machine.lock")
        for user in ("60001", "60002", "0"):
            env = os.environ | {"VKWATCH_LOCK": str(lock)}
            assert subprocess.check_output([sys.executable, "-c", TAKE, user], env=env) == b"held\n"
            lock.chmod(lock.stat().st_mode & 0o444)
