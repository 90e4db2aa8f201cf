"""Retry, fork, export, replay and prune. All read histories, and send no query to a worker."""

from batonpass.client.recovery.exporting import export, resume
from batonpass.client.recovery.forking import fork
from batonpass.client.recovery.pruning import prune
from batonpass.client.recovery.retrying import cause_of, failed_since, retry

__all__ = [
    "cause_of",
    "export",
    "failed_since",
    "fork",
    "prune",
    "resume",
    "retry",
]
