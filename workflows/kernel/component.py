"""What `run.py` and the ending know of every feature."""

from typing import ClassVar

from batonpass.types.relatives import RelativeSignal


class Component:
    """One feature's part of an execution. Override what the feature needs."""

    description: ClassVar[str]
    """Completes "AGENT failed in …" if `run` raises."""

    async def run(self) -> None:
        """Runs in the background from the start of the execution."""

    def receive(self, signal: RelativeSignal) -> None:
        """Act on the fields of a relative's signal that belong to this feature."""

    def is_quiet(self) -> bool:
        """False while the feature has something to do before the execution may end."""
        return True
