"""Named pieces of work that pass between agents."""
