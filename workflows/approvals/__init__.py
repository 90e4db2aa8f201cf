"""Requests for a person. The root of a tree lists them all and takes their answers."""
