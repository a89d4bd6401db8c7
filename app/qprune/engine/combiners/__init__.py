"""Fitting and scoring a subset of models under each combiner."""
