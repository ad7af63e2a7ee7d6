"""Splits a change into edits, and assigns each edit a verdict and a decision."""
