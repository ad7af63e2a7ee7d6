"""Checks that a source supports a text."""
