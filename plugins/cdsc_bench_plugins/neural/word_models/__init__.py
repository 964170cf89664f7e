"""Small networks over n-grams or word embeddings, and their training loop."""
