"""Fits, calibrates, back-tests and retrains models."""
