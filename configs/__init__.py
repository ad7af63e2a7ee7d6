"""Profiles and public source repositories: the YAML files and their schemas."""
