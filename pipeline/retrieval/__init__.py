"""The search index, ranking and the token budget."""
