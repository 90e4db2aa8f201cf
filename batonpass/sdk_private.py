"""The parts of Temporal's SDK that we need and that it does not publish.

No other module imports them, so an SDK that has moved one fails here, with a remedy.
"""

import temporalio
from temporalio.worker import Worker

from batonpass.types.errors import ConfigError

SUPPORTED = ">=1.38,<2"
TESTED = "1.38.0"

try:
    from temporalio.bridge.proto.workflow_activation import WorkflowActivation  # noqa: TID251
    from temporalio.bridge.proto.workflow_commands import (  # noqa: TID251
        SetPatchMarker,
        WorkflowCommand,
    )
    from temporalio.bridge.proto.workflow_completion import (  # noqa: TID251
        WorkflowActivationCompletion,
    )
    from temporalio.converter._extstore import ExternalStorageError  # noqa: TID251
    from temporalio.workflow import _Runtime
except ImportError as error:
    raise ConfigError(
        f"batonpass cannot work with temporalio {temporalio.__version__}: {error}. "
        f"It supports temporalio{SUPPORTED} and was tested with {TESTED}. "
        f"Upgrade batonpass, or run: pip install 'temporalio=={TESTED}'."
    ) from None

__all__ = [
    "ExternalStorageError",
    "SetPatchMarker",
    "WorkflowActivation",
    "WorkflowActivationCompletion",
    "WorkflowCommand",
    "evict",
    "has_marker",
]


def evict(worker: Worker, run_id: str) -> None:
    """Drop a workflow from the worker's cache, once the task or query in hand is done."""
    worker._bridge_worker.request_workflow_eviction(run_id)


def has_marker(patch_id: str) -> bool:
    """What `workflow.patched` would say in a replay, but without issuing its command."""
    return patch_id in _Runtime.current()._patches_notified  # type: ignore[attr-defined]
