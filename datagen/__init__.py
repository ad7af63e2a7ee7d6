"""Generates labelled datasets from changes and questions with known answers."""
