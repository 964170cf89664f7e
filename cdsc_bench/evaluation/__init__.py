"""Fit a method on a task and predict its target, with or without model selection."""
