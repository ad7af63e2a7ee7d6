"""Task prompts, reply schemas and model back ends."""
