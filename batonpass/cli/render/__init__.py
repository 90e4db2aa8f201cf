"""Turning events, requests and transcripts into text for a terminal."""
