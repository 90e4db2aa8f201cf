"""OpenTelemetry on a worker: the exporters, and the span of each agent."""
