"""The ledger's tables, as one migration for each format version."""

import sqlite3

from pipeline.storage.sqlite import begin_transaction

IS_BLOCKED_CONDITION = """verdict != 'unjudged' AND instr(findings, '"decision": "block"')"""

_FORMAT_1 = (
    "CREATE TABLE texts (hash TEXT PRIMARY KEY, content BLOB NOT NULL)",
    "CREATE TABLE pages (path TEXT PRIMARY KEY, trusted, served, seen, stamp, retry, verdict, confidence, findings)",
    "CREATE INDEX open_pages ON pages (path) WHERE findings != '[]'",
    f"CREATE INDEX withholding_pages ON pages (path) WHERE {IS_BLOCKED_CONDITION}",
    """CREATE TABLE citations (
        path, source, writer, text, hash, time, tier, file, part, PRIMARY KEY (path, source, writer)
    )""",
    "CREATE INDEX citations_by_source ON citations (source)",
    """CREATE TABLE log (
        time, action, path, version, trusted, served, verdict, decision, old_path, commit_id, author, message
    )""",
    "CREATE INDEX log_by_path ON log (path)",
    "CREATE INDEX log_of_blocks ON log (commit_id) WHERE decision = 'block'",
    "CREATE TRIGGER no_update BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END",
    "CREATE TRIGGER no_delete BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END",
)
_FORMAT_2 = (
    # `event_id` is the event's rowid in the log, whose own rows cannot be updated.
    "CREATE TABLE event_details (event_id INTEGER PRIMARY KEY, operation_time, is_undone)",
    # Format 1 has no operations, so `init` counts as one, and so do one day's ingest runs.
    """INSERT INTO event_details
        SELECT rowid, min(time) OVER (PARTITION BY action, CASE action
            WHEN 'trusted' THEN 0 WHEN 'derived' THEN date(time, 'unixepoch') ELSE rowid END), 0
        FROM log""",
    "CREATE TABLE proposals (path, id, time, base, text, findings, is_pending, PRIMARY KEY (path, id))",
    "CREATE INDEX pending_proposals ON proposals (time) WHERE is_pending",
    """CREATE TABLE review_steps (
        step_id, path, action, last_event_id, record, old_file_hash, new_file_hash, proposal_ids,
        PRIMARY KEY (step_id, path)
    )""",
    """CREATE TABLE conflicts (
        path, hash, time, other_path, other_hash, other_time, probability,
        PRIMARY KEY (path, hash, other_path, other_hash)
    )""",
    "CREATE INDEX conflicts_by_other_path ON conflicts (other_path)",
    "CREATE TABLE fact_changes (path, hash, previous_text, time, PRIMARY KEY (path, hash))",
    """CREATE TRIGGER follow_rename AFTER INSERT ON log WHEN NEW.old_path IS NOT NULL BEGIN
        UPDATE OR REPLACE proposals SET path = NEW.path WHERE path = NEW.old_path;
        UPDATE OR REPLACE conflicts SET path = NEW.path WHERE path = NEW.old_path;
        UPDATE OR REPLACE conflicts SET other_path = NEW.path WHERE other_path = NEW.old_path;
        UPDATE OR REPLACE fact_changes SET path = NEW.path WHERE path = NEW.old_path;
    END""",
)
_MIGRATIONS = _FORMAT_1, _FORMAT_2
SCHEMA_VERSION = len(_MIGRATIONS)


def get_format_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate_schema(connection: sqlite3.Connection) -> None:
    """One transaction, which reads the version under the write lock: another process may have migrated first."""
    with begin_transaction(connection):
        for version in range(get_format_version(connection), SCHEMA_VERSION):
            for statement in _MIGRATIONS[version]:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {version + 1}")
