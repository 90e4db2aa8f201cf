"""Decisions, as plain classes over the checkpoint. Nothing here knows of Temporal."""
