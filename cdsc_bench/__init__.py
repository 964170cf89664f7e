"""A benchmark harness for cross-domain text classification.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that the command
line starts at once.
"""

import lazy_loader

__behavior_version__ = 1
"""Increment when a change to the core changes a prediction. Every stored result then reruns."""

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
