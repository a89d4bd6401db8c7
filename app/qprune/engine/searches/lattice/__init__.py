"""The `lattice` method: Q-learning over subsets (Stanescu and Pandey)."""
