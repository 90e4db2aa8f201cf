"""Budgets: what an agent and those under it may still spend."""
