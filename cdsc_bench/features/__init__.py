"""Text features that methods share, and their disk caches."""
