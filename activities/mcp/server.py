"""`MCPServer`: the tools of an MCP server, as ordinary tools."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batonpass.agents.action import Approval
from batonpass.agents.base_tool import BaseTool, ToolError, ToolOptions
from batonpass.agents.context import RunContext, ToolContext
from batonpass.agents.model import ToolSpec
from batonpass.agents.names import sanitize_name, with_digest
from batonpass.types.artifacts import as_text
from batonpass.types.base import shorten
from batonpass.types.errors import ConfigError
from batonpass.types.requests import Ask

if TYPE_CHECKING:
    import mcp_types as types

    from batonpass.activities.mcp.connection import Connection


class MCPServer:
    """Put it in an agent's `tools`. A worker connects when an agent first needs it.

    Args:
        target: A URL, for streamable HTTP; or a command and its arguments, for stdio.
        headers: Sent with each HTTP request.
        env: For the command, which inherits only the likes of PATH and HOME.
        allow: The only tools to offer. Here and below, names are the server's own.
        prefix: Put before each name that the model sees.
        needs_approval: True, some names, or a function of any of `tool`, `arguments` and `ctx`.
        idempotent: True or some names: the tools that are safe to repeat.
        timeout: For one call.
        connect_timeout: In seconds, for connecting and for listing the tools.
    """

    def __init__(
        self,
        target: str | Sequence[str | Path],
        *,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        allow: Collection[str] | None = None,
        prefix: str = "",
        needs_approval: bool | Collection[str] | Callable[..., Any] = False,
        approval_prompt: str | Callable[..., Any] | None = None,
        approval_expires_in: timedelta | float | None = None,
        allow_always: bool = True,
        idempotent: bool | Collection[str] = False,
        timeout: timedelta | float = 600,
        connect_timeout: float = 30,
    ) -> None:
        try:
            from batonpass.activities.mcp.connection import Connection, Target
        except ImportError as error:
            raise ConfigError(
                f"MCPServer needs the package {error.name}. Run: pip install 'batonpass[mcp]'"
            ) from None
        url, command = (target, []) if isinstance(target, str) else ("", list(map(str, target)))
        _check_target(url, command, headers or {}, env or {})
        self._target = Target(url, dict(headers or {}), command, dict(env or {}), cwd)
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,32}", prefix):
            raise ConfigError(f"prefix has up to 32 letters, digits, _ and -, unlike {prefix!r}.")
        self._rules = {
            "allow": True if allow is None else allow,
            "needs_approval": callable(needs_approval) or needs_approval,
            "idempotent": idempotent,
        }
        for option, rule in self._rules.items():
            # Anything else, such as a generator, would be read as "all" or "none".
            if not isinstance(rule, bool | list | tuple | Set):
                raise ConfigError(f"{option} of the {self._target} takes a list of names.")
        self._approval = Approval(
            needs_approval=needs_approval if callable(needs_approval) else True,
            approval_prompt=approval_prompt,
            approval_expires_in=approval_expires_in,
            allow_always=allow_always,
        )
        self._approval.check(f"the {self._target}", ["tool", "arguments"])
        self._prefix, self._timeout = prefix, timeout
        self._connection = Connection(self._target, connect_timeout)
        self._tools: list[BaseTool] | None = None

    def __repr__(self) -> str:
        return f"<{self._target}>"

    async def tools(self, ctx: RunContext | None = None) -> Sequence[BaseTool]:
        """Listed once and sorted, since any change in a model's tools empties its prompt cache."""
        if self._tools is None:
            listed = await self._connection.list_tools()
            self._tools = self._tools or self._adopt({each.name: each for each in listed})
        return self._tools

    async def close(self) -> None:
        # A fresh one, since the next worker may have another event loop.
        old, self._tools = self._connection, None
        self._connection = type(old)(old.target, old.timeout)
        await old.close()

    def _adopt(self, listed: Mapping[str, types.Tool]) -> list[BaseTool]:
        for option, rule in self._rules.items():
            # Or a misspelt name would let a call run without its approval.
            if isinstance(rule, Collection) and (unknown := set(rule) - listed.keys()):
                raise ConfigError(
                    f"{option} names {', '.join(sorted(unknown))}, which the {self._target} "
                    f"does not have. Its tools are: {', '.join(sorted(listed))}."
                )
        offered = [name for name in sorted(listed) if self._applies("allow", name)]
        tools: list[BaseTool] = []
        for name, shown in _names(offered, self._prefix).items():
            options = ToolOptions(
                needs_approval=self._applies("needs_approval", name),
                idempotent=self._applies("idempotent", name),
                timeout=self._timeout,
            )
            tools.append(MCPTool(self._connection, listed[name], shown, options, self._approval))
        return tools

    def _applies(self, option: str, name: str) -> bool:
        rule = self._rules[option]
        return name in rule if isinstance(rule, Collection) else bool(rule)


class MCPTool(BaseTool):
    def __init__(
        self,
        connection: Connection,
        listed: types.Tool,
        name: str,
        options: ToolOptions,
        approval: Approval,
    ) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        schema = {"type": "object", "properties": {}, **listed.input_schema}
        kind = validators.validator_for(schema, default=Draft202012Validator)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            raise ConfigError(
                f"The tool {listed.name} of the {connection.target} has a broken schema: "
                f"{shorten(error.message, 300)}. Leave it out with allow=."
            ) from None
        super().__init__(ToolSpec(name, listed.description or "", schema), options)
        # With the default registry, a remote $ref would be fetched.
        self._validator = kind(schema, registry=Registry())
        self._connection, self._listed_as = connection, listed.name
        self.identity = f"{connection.target}:{listed.name}"
        self.approval = approval if self.policy.needs_approval else Approval()

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        from jsonschema.exceptions import best_match
        from referencing.exceptions import Unresolvable

        try:
            error = best_match(self._validator.iter_errors(dict(arguments)))
        except Unresolvable as missing:
            raise ValueError(f"its schema refers to {missing.ref}, which is not in it") from None
        if error:
            raise ValueError(f"{error.json_path}: {shorten(error.message, 500)}")
        return dict(arguments)

    def normalize(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    async def gate(self, values: Mapping[str, Any], ctx: RunContext, key: str) -> Ask | None:
        """One rule serves all of a server's tools, so it is given the arguments whole."""
        return await super().gate({"tool": self._listed_as, "arguments": values}, ctx, key)

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> str:
        result = await self._connection.call(self._listed_as, values, ctx.idempotency_key)
        parts = [
            _read(block, f"{self.name}-{ctx.idempotency_key[:6]}-{number}", ctx)
            for number, block in enumerate(result.content, 1)
        ]
        if not parts and result.structured_content is not None:
            parts = [as_text(result.structured_content)]
        text = self._connection.target.redact("\n".join(parts))
        if result.is_error:
            raise ToolError(text)
        return text


def _read(block: types.ContentBlock, name: str, ctx: ToolContext) -> str:
    """As a model reads it. What is not text is kept as an artifact."""
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    content: Any = block.resource if block.type == "resource" else block
    if hasattr(content, "text"):
        return str(content.text)
    data = content.blob if block.type == "resource" else content.data
    ctx.artifacts.write(name, base64.b64decode(data))
    return f"[{content.mime_type or 'Binary content'}, saved as the artifact {name}]"


def _names(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Names that providers accept. Where two would be the same, a changed one gets a digest."""
    shown = {name: sanitize_name(name, prefix) for name in names}
    uses = Counter(shown.values())
    for name, form in shown.items():
        if uses[form] > 1 and form != prefix + name:
            shown[name] = with_digest(form, name)
    return shown


def _check_target(
    url: str, command: Sequence[str], headers: Mapping[str, str], env: Mapping[str, str]
) -> None:
    """No message quotes a value, which may be a secret."""
    if not (command or re.match(r"https?://[^\s/?#]", url)):
        raise ConfigError("MCPServer takes an http(s):// URL, or a command as a list of words.")
    if (url and env) or (command and headers):
        raise ConfigError("MCPServer takes headers only with a URL, and env only with a command.")
    for name, value in {**headers, **env}.items():
        if not isinstance(value, str):
            raise ConfigError(f"The value of {name} for an MCPServer must be a string.")
        if headers and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
            raise ConfigError(f"The header {name} must be one line of ASCII, not blank at an end.")
