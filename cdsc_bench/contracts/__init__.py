"""The base classes and hooks that a plugin implements."""
