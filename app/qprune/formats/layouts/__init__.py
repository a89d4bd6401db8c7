"""Step 2: the tables' columns get their roles, and the tables are joined."""
