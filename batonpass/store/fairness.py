"""A run's priority in Temporal's task queues. It is here because the keys may hide its label."""

from temporalio.common import Priority

from batonpass.store.keys import Keys
from batonpass.types.base import digest
from batonpass.types.checkpoint import Origin

MAX_FAIRNESS_KEY_BYTES = 64


def priority_of(origin: Origin, keys: Keys | None) -> Priority:
    """The run's `priority`, and its `label` as the fairness key. What is None is inherited."""
    key = origin.label
    if key and keys:
        key = keys.keyed(digest(key))[0]
    elif key and len(key.encode()) > MAX_FAIRNESS_KEY_BYTES:
        key = digest(key)
    return Priority(priority_key=origin.priority, fairness_key=key)
