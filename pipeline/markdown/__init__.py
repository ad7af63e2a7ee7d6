"""Markdown parsing: blocks, sections, front matter, links and tables."""
