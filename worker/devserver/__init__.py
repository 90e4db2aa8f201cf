"""Temporal's dev server, for a machine that has no server of its own."""
