"""Exports the publishable pages of a base."""
