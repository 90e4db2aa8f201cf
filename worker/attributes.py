"""Registering the search attributes. A run that sets an unregistered one would stall."""

import shlex

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import (
    AddSearchAttributesRequest,
    ListSearchAttributesRequest,
)
from temporalio.client import Client
from temporalio.common import SearchAttributeIndexedValueType
from temporalio.service import RPCError, RPCStatusCode

from batonpass.types import attributes
from batonpass.types.errors import ConfigError

TYPE_NAMES = {
    SearchAttributeIndexedValueType.KEYWORD: "Keyword",
    SearchAttributeIndexedValueType.KEYWORD_LIST: "KeywordList",
}


async def register_attributes(client: Client) -> None:
    if await _are_usable(client):
        return
    missing = list(attributes.ALL)
    try:
        asked = ListSearchAttributesRequest(namespace=client.namespace)
        known = (await client.operator_service.list_search_attributes(asked)).custom_attributes
        missing = [key for key in missing if key.name not in known]
        wanted = {key.name: IndexedValueType.ValueType(key.indexed_value_type) for key in missing}
        if wanted:
            await client.operator_service.add_search_attributes(
                AddSearchAttributesRequest(namespace=client.namespace, search_attributes=wanted)
            )
    except RPCError as error:
        if await _are_usable(client):
            return  # Another worker was quicker.
        options = (f"--name {k.name} --type {TYPE_NAMES[k.indexed_value_type]}" for k in missing)
        raise ConfigError(
            f"The search attributes could not be registered ({error.message}). Ask an operator to "
            f"run: temporal operator search-attribute create --namespace "
            f"{shlex.quote(client.namespace)} {' '.join(options)}"
        ) from None


async def _are_usable(client: Client) -> bool:
    """Found out by searching with them, which needs no permission for the operator service."""
    try:
        await client.count_workflows(" AND ".join(f"{key.name} = '-'" for key in attributes.ALL))
    except RPCError as error:
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            return False
        raise ConfigError(
            f"The namespace {client.namespace} cannot be used: {error.message}"
        ) from None
    return True
