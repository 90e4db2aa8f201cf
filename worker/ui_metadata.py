"""Answers the query from which the Temporal UI takes a run's details and its list of signals.

Left to itself, the SDK lists our dynamic handler, which is what keeps a malformed signal harmless,
as one signal with no name.
"""

from typing import Any

from temporalio import worker, workflow
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.common import RawValue
from temporalio.converter import PayloadConverter

from batonpass.types.relatives import RELATIVE_SIGNAL
from batonpass.types.start import WORKFLOW
from batonpass.workflows.signals import SIGNALS

METADATA_QUERY = "__temporal_workflow_metadata"


class UIMetadata(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


class _Inbound(worker.WorkflowInboundInterceptor):
    async def handle_query(self, input: worker.HandleQueryInput) -> Any:
        reply = await super().handle_query(input)
        if input.query != METADATA_QUERY or workflow.info().workflow_type != WORKFLOW:
            return reply
        converter = PayloadConverter.default
        metadata = converter.from_payload(reply.payload, WorkflowMetadata)
        metadata.current_details = workflow.instance().display.details()
        definition = metadata.definition
        for menu in (definition.signal_definitions, definition.update_definitions):
            del menu[:]
            for name in SIGNALS:
                if name != RELATIVE_SIGNAL:
                    menu.add(name=name)
        return RawValue(converter.to_payload(metadata))
