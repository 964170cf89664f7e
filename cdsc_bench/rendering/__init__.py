"""Format analysis results as text tables, figures and HTML."""
