"""A run's events, read from its histories."""
