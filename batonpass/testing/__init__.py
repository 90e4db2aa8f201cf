"""Test agents without a key: a scripted model, and pytest fixtures on a real Temporal server.

For the fixtures, put `pytest_plugins = ["batonpass.testing.fixtures"]` in conftest.py.
"""

from batonpass.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
