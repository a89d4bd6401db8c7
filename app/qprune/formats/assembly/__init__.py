"""Step 3: the joined columns become a checked library."""
