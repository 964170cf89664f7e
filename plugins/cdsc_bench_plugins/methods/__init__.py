"""The built-in methods, their base classes and their parameter types."""
