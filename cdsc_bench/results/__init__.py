"""Scores, entries, and the workspace that holds them."""
