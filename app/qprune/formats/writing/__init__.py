"""Writing predictions out: as answers, and as the files that a client uploads."""
