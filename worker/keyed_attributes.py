"""Keys the digests in search attributes on their way from the workflow to Temporal.

A payload codec never sees search attributes, and workflow code holds no keys. So the workflow
writes a plain digest, and the worker replaces it afterwards, as a codec would. A replay does not
compare these values, so a history replays under any key, and with or without this module.
"""

import json
import re
from dataclasses import dataclass

from temporalio.api.common.v1 import SearchAttributes

from batonpass.sdk_private import WorkflowActivation, WorkflowActivationCompletion
from batonpass.store import Keys
from batonpass.types import attributes
from batonpass.worker.instances import WrappedInstance

# A run that began before there was a key writes readable values, until its next turn.
_DIGEST = re.compile(rb'"([0-9a-f]{32})"')


@dataclass(eq=False)
class KeyingInstance(WrappedInstance):
    keys: Keys

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        completion = self.inner.activate(act)
        for command in completion.successful.commands:
            self._key(command.upsert_workflow_search_attributes.search_attributes)
            self._key(command.start_child_workflow_execution.search_attributes)
        return completion

    def _key(self, written: SearchAttributes) -> None:
        for attribute in attributes.PRIVATE:
            payload = written.indexed_fields.get(attribute.name)
            if payload and (digest := _DIGEST.fullmatch(payload.data)):
                payload.data = json.dumps(self.keys.keyed(digest[1].decode())[0]).encode()
