"""Tasks for other agents, each run as a child workflow."""
