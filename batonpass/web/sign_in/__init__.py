"""The ways to learn who sends a request. Each is called with it, and gives an `Identity`."""
