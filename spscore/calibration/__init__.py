"""Fitting estimators and thresholds, and the one place that applies them."""
