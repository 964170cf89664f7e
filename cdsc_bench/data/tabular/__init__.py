"""Readers and writers for users' data files."""
