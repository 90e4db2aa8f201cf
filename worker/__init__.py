"""What puts agents to work: the plugin, the worker, telemetry and the embedded server."""
