import subprocess
import sys

from vkwatch.data.store.database import Store

OUTSIDER = "import duckdb, sys, time; held = duckdb.connect(sys.argv[1]); print(flush=True); time.sleep(1)"


def test_the_store_waits_for_another_program_that_has_it_open():
    store = Store()
    with store.session():
        pass
    with subprocess.Popen([sys.executable, "-c", OUTSIDER, store.path], stdout=subprocess.PIPE) as outsider:
        outsider.stdout.readline()
        with store.session() as connection:
            assert connection.execute("SELECT count(*) FROM runs").fetchall() == [(0,)]
