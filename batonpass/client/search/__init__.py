"""Searches across runs: for the runs themselves, open requests, usage and the audit trail."""
