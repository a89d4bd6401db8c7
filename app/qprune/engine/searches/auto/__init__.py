"""The `auto` method: fit a reference blend, then learn which few models reproduce it."""
