"""The built-in datasets, one per module."""
