"""Converts sources to pages without supervision: scan, write, check, lint and commit."""
