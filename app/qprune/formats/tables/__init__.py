"""What every step of reading shares: tables, names, numbers and size limits."""
