"""The inner layer of the client, which all its other parts use. It imports none of them."""
