"""The built-in datasets, methods, metrics and backends. They use only the core's public API."""

__behavior_version__ = 1
"""Identifies this package's code in results and caches, so a refactoring reruns nothing.

A change to the output of some classes raises their `behavior_version`; one that affects all raises
this.
"""
