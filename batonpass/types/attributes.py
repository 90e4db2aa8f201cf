"""The search attributes. They take 6 of a SQL server's 10 keywords and 1 of its 3 lists."""

import re
from collections.abc import Iterable
from typing import Any

from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from batonpass.types.base import digest, shorten
from batonpass.types.checkpoint import Origin

AGENT = SearchAttributeKey.for_keyword("BatonpassAgent")
STATE = SearchAttributeKey.for_keyword("BatonpassState")
ROOT = SearchAttributeKey.for_keyword("BatonpassRoot")
TASK = SearchAttributeKey.for_keyword("BatonpassTask")
GROUP = SearchAttributeKey.for_keyword("BatonpassGroup")
LABEL = SearchAttributeKey.for_keyword("BatonpassLabel")
WAITING = SearchAttributeKey.for_keyword_list("BatonpassWaiting")
ALL: tuple[SearchAttributeKey[Any], ...] = (AGENT, STATE, ROOT, TASK, GROUP, LABEL, WAITING)
PRIVATE = (TASK, GROUP, LABEL)
"""Under encryption these hold a digest, which the client or the worker keys before it is sent."""

Values = dict[SearchAttributeKey[Any], Any]

MANY_AGENTS = "agent:*"
"""Stands in `WAITING` for more agents than would fit the server's 2 KiB."""


def keyword(text: str, *, private: bool = False) -> str:
    """As it is stored and searched for. Codecs skip attributes, so private text is a digest."""
    if private:
        return digest(text)
    return text if _findable(text, 255) == text else f"{_findable(text, 220)}{digest(text)}"


def agent_tag(agent: str) -> str:
    return f"agent:{_findable(agent, 80)}"


def _findable(text: str, limit: int) -> str:
    """A SQL server's queries match no value that holds one of these characters."""
    return re.sub(r'["\\\x00-\x1f]', "?", shorten(text, limit))


def waiting(kinds: Iterable[str], agents: Iterable[str]) -> list[str]:
    tags = sorted({agent_tag(agent) for agent in set(agents)})
    return sorted({f"kind:{kind}" for kind in set(kinds)}) + (
        tags if len(tags) <= 16 else [MANY_AGENTS]
    )


def identify(origin: Origin, agent: str, task_id: str | None = None) -> Values:
    values: Values = {AGENT: keyword(agent), ROOT: keyword(origin.root_id)}
    if origin.private is not None:
        texts = {TASK: task_id, GROUP: origin.group, LABEL: origin.label}
        values |= {k: keyword(text, private=origin.private) for k, text in texts.items() if text}
    return values


def at_start(origin: Origin, agent: str, task_id: str | None = None) -> TypedSearchAttributes:
    values = {**identify(origin, agent, task_id), STATE: "running"}
    return TypedSearchAttributes([SearchAttributePair(*pair) for pair in values.items()])
