"""One process of the service: its settings, supervision, health, metrics, logs and HTTP server."""
