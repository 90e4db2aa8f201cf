"""The activity that adds entries to the audit trail."""

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime
from batonpass.store.outages import waiting_for_store
from batonpass.types.activities import Nothing
from batonpass.types.audit import AuditBatch


async def write_audit(runtime: Runtime, batch: AuditBatch, attempt: Attempt) -> Nothing:
    # Temporal does the waiting, or a long outage would fill the worker's slots with these.
    with waiting_for_store(None):
        await runtime.store.audit.add(batch.entries)
    return Nothing()
