"""All I/O of the service: formats, gateways, Kafka, Faust agents, metrics and web."""
