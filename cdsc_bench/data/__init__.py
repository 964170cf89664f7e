"""Corpora, suites, protocols and data splits."""
