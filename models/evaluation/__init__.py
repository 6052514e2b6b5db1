"""Judge a forecast hour by hour on stored stays."""
