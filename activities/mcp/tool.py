"""One tool of an MCP server, and its results as a model reads them."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic import ValidationError

from batonpass.activities.mcp.elicitation import Questions
from batonpass.activities.mcp.pool import Pool
from batonpass.activities.mcp.schema import Schema
from batonpass.activities.mcp.target import Target
from batonpass.agents.action import Approval
from batonpass.agents.base_tool import BaseTool, ToolError, ToolOptions
from batonpass.agents.context import RunContext, ToolContext
from batonpass.agents.model import ToolSpec
from batonpass.types.artifacts import as_text
from batonpass.types.files import File
from batonpass.types.requests import Ask


class MCPTool(BaseTool):
    """It is always called with the headers that it was listed with, which are in `target`.

    Raises `ValueError` if the tool's schema is broken.
    """

    def __init__(
        self,
        pool: Pool,
        target: Target,
        listed: types.Tool,
        name: str,
        options: ToolOptions,
        approval: Approval,
    ) -> None:
        schema = {"type": "object", "properties": {}, **listed.input_schema}
        self._schema = Schema(schema)
        super().__init__(ToolSpec(name, listed.description or "", schema), options)
        self._pool, self._target, self._listed_as = pool, target, listed.name
        self.identity = f"{target}:{listed.name}"
        self.approval = approval if self.policy.needs_approval else Approval()

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if misfit := self._schema.misfit(dict(arguments)):
            raise ValueError(misfit)
        return dict(arguments)

    def normalize(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    async def gate(self, values: Mapping[str, Any], ctx: RunContext, key: str) -> Ask | None:
        """One rule covers all of a server's tools, so it is passed the arguments whole."""
        return await super().gate({"tool": self._listed_as, "arguments": values}, ctx, key)

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> str:
        questions = Questions(self._target, ctx, idempotent=self.policy.idempotent)
        questions.check_last_answer()
        with self._pool.use(self._target) as pooled:
            result = await pooled.connection.call(
                self._listed_as, values, ctx.idempotency_key, questions
            )
        parts = [
            _read(block, f"{self.name}-{ctx.idempotency_key[:6]}-{number}", ctx)
            for number, block in enumerate(result.content, 1)
        ]
        if (data := result.structured_content) is not None and not repeats(data, parts):
            parts.append(as_text(data))
        text = self._target.redact("\n".join(parts))
        if result.is_error:
            raise ToolError(text)
        return text


def repeats(data: Any, texts: Sequence[str]) -> bool:
    """Whether structured content says only what the texts say, as it does on most servers."""
    if any(_says(text, data) for text in texts):
        return True
    # The Python SDK wraps any value but an object, and writes a list as one text for each item.
    if texts and isinstance(data, dict) and data.keys() == {"result"}:
        value = data["result"]
        if isinstance(value, list) and len(value) == len(texts) and all(map(_says, texts, value)):
            return True
        return any(_says(text, value) for text in texts)
    return False


def _says(text: str, value: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(text == value or json.loads(text) == value)
    return False


def _read(block: types.ContentBlock, name: str, ctx: ToolContext) -> str:
    """The block as a model reads it. What is not text becomes a file of the run."""
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    content: Any = block.resource if block.type == "resource" else block
    if hasattr(content, "text"):
        return str(content.text)
    data = base64.b64decode(content.blob if block.type == "resource" else content.data)
    try:
        ctx.artifacts._show(File(name=name, data=data, media_type=content.mime_type or ""))
    except ValidationError:  # It is empty or too large, or its media type is malformed.
        ctx.artifacts.write(name, data)
    return f"[{content.mime_type or 'Binary content'}, saved as the artifact {name}]"
