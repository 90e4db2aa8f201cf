"""Temporal's codec server protocol, with which its UI shows encrypted and stored payloads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query
from google.protobuf import json_format
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import Receive, Scope, Send
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.common import RawValue
from temporalio.converter import DataConverter

from batonpass.types.redaction import redact
from batonpass.web.access import Caller
from batonpass.web.problems import Problem
from batonpass.web.site import CODEC_FOLDER, path_of

router = APIRouter(prefix=CODEC_FOLDER.rstrip("/"), include_in_schema=False)


async def _converter(access: Caller) -> DataConverter:
    """A payload does not say whose it is, so only an operator of every label may read one."""
    if access.labels("operate") is not None:
        raise Problem(403, "forbidden", "The codec server needs the role operate, for all labels.")
    return access.client.temporal.data_converter


async def _payloads(body: Annotated[dict[str, Any], Body()]) -> list[Payload]:
    try:
        return list(json_format.ParseDict(body, Payloads(), ignore_unknown_fields=True).payloads)
    except json_format.ParseError as error:
        raise Problem(400, "invalid", f"These are not Temporal's payloads: {error}") from None


Converter = Annotated[DataConverter, Depends(_converter)]
Sent = Annotated[list[Payload], Depends(_payloads)]


@router.post("/decode")
@router.post("/download")
async def decode(
    converter: Converter,
    payloads: Sent,
    keep_references: Annotated[bool, Query(alias="preserveStorageRefs")] = False,
) -> dict[str, Any]:
    """Newer UIs keep the references to stored payloads, and download one when it is clicked."""
    with _explained():
        for payload in payloads:
            if not (keep_references and payload.external_payloads):
                payload.CopyFrom((await converter.decode([payload], [RawValue]))[0].payload)
    return _as_json(payloads)


@router.post("/encode")
async def encode(converter: Converter, payloads: Sent) -> dict[str, Any]:
    with _explained():
        return _as_json([(await converter.encode([RawValue(each)]))[0] for each in payloads])


def _as_json(payloads: list[Payload]) -> dict[str, Any]:
    return {"payloads": [json_format.MessageToDict(each) for each in payloads]}


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A user's own codec may raise anything.
        message = f"A payload cannot be converted: {redact(str(error))}"
        raise Problem(422, "unreadable", message) from None


class CodecCors(CORSMiddleware):
    """Lets the Temporal UI's pages call the codec server, and nothing else of the app."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and path_of(Request(scope)).startswith(CODEC_FOLDER):
            await super().__call__(scope, receive, send)
        else:
            await self.app(scope, receive, send)
