"""Declared sources: their items, and the redaction of the items' text."""
