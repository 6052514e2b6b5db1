"""The decoder, and the Faust agents that run the clinical engine on the log."""
