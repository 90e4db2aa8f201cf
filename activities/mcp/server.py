"""`MCPServer`: the tools of an MCP server, as ordinary tools."""

from __future__ import annotations

import logging
import re
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence, Set
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batonpass.activities.mcp.target import Target
from batonpass.agents.action import Approval
from batonpass.agents.base_tool import BaseTool, ToolOptions
from batonpass.agents.context import RunContext
from batonpass.agents.invoke import invoke
from batonpass.agents.names import sanitize_name, with_digest
from batonpass.agents.rate_limit import RateLimit, check_tool_limit
from batonpass.types.approvers import Approvers
from batonpass.types.errors import ConfigError

# The modules that need the `mcp` extra are imported on use, so this one can load without it.
if TYPE_CHECKING:
    import mcp_types as types

Headers = Mapping[str, str]

logger = logging.getLogger("batonpass")


class MCPServer:
    """Put it in an agent's `tools`. A worker connects when an agent first needs it.

    Args:
        target: A URL, for streamable HTTP; or a command and its arguments, for stdio.
        headers: Sent with each HTTP request. For headers that differ from run to run, pass a
            function, sync or async, that takes the `RunContext` and returns them.
        env: For the command, which inherits only the likes of PATH and HOME.
        allow: The only tools to offer. Here and below, names are the server's own.
        prefix: Put before each name that the model sees.
        needs_approval: True, some names, or a function of any of `tool`, `arguments` and `ctx`.
        approvers: Who may approve those calls, or a function like that of `needs_approval`.
        idempotent: True or some names: the tools that are safe to repeat.
        timeout: For one call.
        rate_limit: For each worker's calls to all of the server's tools together.
        connect_timeout: In seconds, for connecting and for listing the tools.
    """

    def __init__(
        self,
        target: str | Sequence[str | Path],
        *,
        headers: Headers | Callable[[RunContext], Headers | Awaitable[Headers]] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        allow: Collection[str] | None = None,
        prefix: str = "",
        needs_approval: bool | Collection[str] | Callable[..., Any] = False,
        approval_prompt: str | Callable[..., Any] | None = None,
        approval_expires_in: timedelta | float | None = None,
        allow_always: bool = True,
        approvers: Approvers | Callable[..., Any] | None = None,
        idempotent: bool | Collection[str] = False,
        timeout: timedelta | float = 600,
        connect_timeout: float = 30,
        rate_limit: RateLimit | None = None,
    ) -> None:
        try:
            from batonpass.activities.mcp.pool import Pool
        except ImportError as error:
            raise ConfigError(
                f"MCPServer needs the package {error.name}. Run: pip install 'batonpass[mcp]'"
            ) from None
        url, command = (target, []) if isinstance(target, str) else ("", list(map(str, target)))
        self._headers_for = headers if callable(headers) else None
        if self._headers_for and command:
            raise ConfigError("MCPServer takes headers only with a URL.")
        fixed = {} if callable(headers) else dict(headers or {})
        self._target = Target(url, fixed, command, dict(env or {}), cwd)
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,32}", prefix):
            raise ConfigError(f"prefix has up to 32 letters, digits, _ and -, unlike {prefix!r}.")
        if approvers is not None and needs_approval is False:
            needs_approval = True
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
            approvers=approvers,
        )
        self._approval.check(f"the {self._target}", ["tool", "arguments"])
        check_tool_limit(f"the {self._target}", rate_limit, task_queue=None)
        self._prefix, self._timeout, self._rate_limit = prefix, timeout, rate_limit
        self._pool = Pool(connect_timeout, closes_idle=callable(headers))

    def __repr__(self) -> str:
        return f"<{self._target}>"

    async def tools(self, ctx: RunContext | None = None) -> Sequence[BaseTool]:
        """The tools that the server offers to this run.

        They are listed once for each set of headers, and sorted, since any change in a model's
        tools empties its prompt cache.
        """
        target = await self._target_for(ctx)
        with self._pool.use(target) as pooled:
            if pooled.tools is None:
                listed = {each.name: each for each in await pooled.connection.list_tools()}
                pooled.tools = pooled.tools or self._adopt(target, listed)
            return pooled.tools

    async def close(self) -> None:
        """Close every connection, and end the command. A worker does this when it stops."""
        await self._pool.close()

    async def _target_for(self, ctx: RunContext | None) -> Target:
        if self._headers_for is None:
            return self._target
        function = f"The headers function of the {self._target}"
        if ctx is None:
            raise ConfigError(f"{function} needs a run's context. Pass one to tools().")
        try:
            headers = await invoke(self._headers_for, ctx)
        except Exception as error:
            # The error's text is left out, since it may quote a token that we cannot recognise.
            at = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(at.filename).name}:{at.lineno}"
            raise ConnectionError(f"{function} raised {type(error).__name__} at {place}.") from None
        if not isinstance(headers, Mapping):
            raise ConfigError(f"{function} must return a dict, not {type(headers).__name__}.")
        return replace(self._target, headers=dict(headers))

    def _adopt(self, target: Target, listed: Mapping[str, types.Tool]) -> list[BaseTool]:
        from batonpass.activities.mcp.tool import MCPTool

        self._check_names(listed.keys())
        offered = [name for name in sorted(listed) if self._applies("allow", name)]
        tools: list[BaseTool] = []
        for name, shown in _names(offered, self._prefix).items():
            options = ToolOptions(
                needs_approval=self._applies("needs_approval", name),
                idempotent=self._applies("idempotent", name),
                timeout=self._timeout,
                rate_limit=self._rate_limit,
            )
            try:
                tool = MCPTool(self._pool, target, listed[name], shown, options, self._approval)
            except ValueError as error:
                problem = target.redact(
                    f"The tool {name} of the {target} has a broken schema: {error}."
                )
                if isinstance(self._rules["allow"], Collection):
                    raise ConfigError(f"{problem} Take it out of allow=.") from None
                logger.warning("%s It is left out.", problem)
            else:
                tools.append(tool)
        return tools

    def _check_names(self, listed: Set[str]) -> None:
        """Refuse a name that the server lacks, since a misspelling could skip an approval."""
        names = {k: set(rule) for k, rule in self._rules.items() if isinstance(rule, Collection)}
        # A server may show one tenant fewer tools than another. A name in `allow` may then be
        # missing safely: if it is misspelt there, the real tool is not offered at all.
        optional = names.get("allow", set()) if self._headers_for else set()
        hint = " If only some runs have it, name it in allow= too." if self._headers_for else ""
        for option, named in names.items():
            if unknown := named - listed - optional:
                raise ConfigError(
                    f"{option} names {', '.join(sorted(unknown))}, which the {self._target} "
                    f"does not have. Its tools are: {', '.join(sorted(listed))}.{hint}"
                )

    def _applies(self, option: str, name: str) -> bool:
        rule = self._rules[option]
        return name in rule if isinstance(rule, Collection) else bool(rule)


def _names(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Names that providers accept. Where two would be the same, a changed one gets a digest."""
    shown = {name: sanitize_name(name, prefix) for name in names}
    uses = Counter(shown.values())
    for name, form in shown.items():
        if uses[form] > 1 and form != prefix + name:
            shown[name] = with_digest(form, name)
    return shown
