"""The `qprune compare` command."""
