"""A library prepared for a search, and the metrics that score predictions on it."""
