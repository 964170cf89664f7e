"""Building blocks of the sparse methods."""
