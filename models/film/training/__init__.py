"""Fitting and exporting the film networks. Needs the `train-film` extra."""
