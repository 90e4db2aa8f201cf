"""Calls that wait outside any worker: for the result of an outside job, or for a time."""
