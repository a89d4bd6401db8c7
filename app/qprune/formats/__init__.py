"""Predictions as tools save them, read into a `Library`. `pipeline` has the entry points."""
