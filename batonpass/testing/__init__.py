"""Test agents without a key: a scripted model, and pytest fixtures on a real Temporal server.

For the fixtures, put `pytest_plugins = ["batonpass.testing.fixtures"]` in conftest.py.
"""

from typing import TYPE_CHECKING, Any

from batonpass.testing.scripted import ScriptedModel, call

if TYPE_CHECKING:
    from batonpass.testing.recorded import rerun
else:
    # It brings in Temporal, which an app that only scripts its model should not wait for.
    def __getattr__(name: str) -> Any:
        if name != "rerun":
            raise AttributeError(f"module 'batonpass.testing' has no attribute {name!r}")
        from batonpass.testing.recorded import rerun

        return rerun


__all__ = ["ScriptedModel", "call", "rerun"]
