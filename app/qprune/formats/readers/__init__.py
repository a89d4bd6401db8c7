"""Step 1: files and Python values become tables."""
