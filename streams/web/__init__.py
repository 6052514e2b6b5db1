"""The ward board, the HTTP API, and who may use them."""
