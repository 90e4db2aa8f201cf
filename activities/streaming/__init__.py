"""Passing a reply on to its viewers while the model writes it."""
