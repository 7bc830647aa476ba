"""Who sent each run, and when. The view `receipts` has a row for each run and each of its senders."""

from .database import NOW, Connection, Store


def add_later_receipts(connection: Connection, uploader: str | None) -> None:
    """Note that this uploader too has sent the runs in ingest.py's `known`, where it gives the same figures."""
    if connection.execute("FROM known WHERE NOT own LIMIT 1").fetchall():
        connection.execute(
            f"""
            INSERT INTO later_receipts
            SELECT id, $1, {NOW} FROM known
            JOIN measurements AS stored ON stored.run_key = known.key
            JOIN incoming_measurements AS sent ON sent.run = id AND sent.ordinal = stored.ordinal
            WHERE NOT own AND id NOT IN (SELECT run FROM later_receipts WHERE uploader IS NOT DISTINCT FROM $1)
            GROUP BY id HAVING bool_and(sent.value IS NOT DISTINCT FROM stored.value)
            """,
            [uploader],
        )


def withdraw_receipts(connection: Connection, uploader: str) -> None:
    """Strike an uploader from the runs in the table `selected`. Each passes to its next sender, if it has one."""
    connection.execute(
        "DELETE FROM later_receipts WHERE uploader = ? AND run IN (SELECT id FROM selected)",
        [uploader],
    )
    connection.execute(
        """
        UPDATE runs SET uploader = next.uploader, stored_at = next.stored_at
        FROM (SELECT DISTINCT ON (run) * FROM later_receipts ORDER BY run, stored_at) AS next
        WHERE next.run = runs.id AND runs.uploader = ? AND runs.id IN (SELECT id FROM selected)
        """,
        [uploader],
    )
    connection.execute("""
        DELETE FROM later_receipts USING runs
        WHERE run = runs.id AND later_receipts.uploader IS NOT DISTINCT FROM runs.uploader
    """)


def series_sent_by(store: Store, uploader: str) -> set[str]:
    """The ids of the series that an uploader has added to."""
    query = """
        SELECT id FROM series WHERE key IN (
            SELECT series_key FROM points JOIN runs ON runs.key = run_key
            WHERE runs.id IN (SELECT run FROM receipts WHERE uploader = ?)
        )
    """
    with store.session() as connection:
        return {id for (id,) in connection.execute(query, [uploader]).fetchall()}
