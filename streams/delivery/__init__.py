"""Alerts sent on to systems that page people."""
