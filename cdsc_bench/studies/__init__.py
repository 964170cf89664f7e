"""Analyses over many runs. Each study plans points, measures them, then tabulates and plots."""
