"""Upload entries to MLflow, and read them back."""
