"""The learner as a service, and its state in Kafka."""
