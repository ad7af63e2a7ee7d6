"""Concept extraction, concept pages and the link graph."""
