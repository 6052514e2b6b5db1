"""Learning in service: how past forecasts turned out, and whether the inputs have drifted."""
