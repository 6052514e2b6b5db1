"""Features for forecasts. The live service, `score` and training all compute them here."""
