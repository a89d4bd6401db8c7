"""A library prepared for the kernels, and the metrics that score predictions on it."""
