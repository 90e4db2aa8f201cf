"""Retry, fork, export, resume and prune. They work from histories, in the caller's process."""

from batonpass.client.recovery.bulk import FailedRun, failed_runs, failed_since, retry_all
from batonpass.client.recovery.exporting import export, resume
from batonpass.client.recovery.forking import fork
from batonpass.client.recovery.pruning import prune
from batonpass.client.recovery.retrying import retry

__all__ = [
    "FailedRun",
    "export",
    "failed_runs",
    "failed_since",
    "fork",
    "prune",
    "resume",
    "retry",
    "retry_all",
]
