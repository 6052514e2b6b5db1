"""Training, evaluation, and loading and calling trained models."""
