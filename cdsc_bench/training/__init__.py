"""The stages of `train`: compare candidates on held-out domains, fit one, estimate its accuracy."""
