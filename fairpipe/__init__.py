"""Batch audits of a model's predictions for fairness and performance."""
