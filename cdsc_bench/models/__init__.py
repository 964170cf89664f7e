"""Saved models: their files, their calibration, and prediction with them."""
