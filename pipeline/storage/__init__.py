"""Files, locks, SQLite and git."""
