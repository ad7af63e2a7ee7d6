"""Trains the default judge: first the reader's adapter, then the risk head."""
