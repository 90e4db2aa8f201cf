"""A model's turn, and one file for each kind of step that a turn can decide on."""
