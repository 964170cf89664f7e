"""Rankings, significance tests and data audits, as plain values."""
