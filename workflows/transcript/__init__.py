"""The run's transcript, and the conversation that it continues."""
