"""The scripted model, as a server on loopback. `python -m benchmarks.model` prints its base URL."""
