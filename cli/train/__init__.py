"""Fit a model on your own data."""
