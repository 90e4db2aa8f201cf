"""Signed answers: the keys, and the token that says who answered what."""
