"""Durable multi-agent runs on Temporal."""
