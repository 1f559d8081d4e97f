"""Predictions for subjects that a model has not seen, and how good they were."""
