"""The write path: validation gates, merging of concurrent edits, and atomic saves."""
