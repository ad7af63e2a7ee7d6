"""KMA-Bench: cases, systems, metrics and reports."""
