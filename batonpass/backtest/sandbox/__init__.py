"""Where trials run: a Temporal server, a store and a worker that only this process knows."""
