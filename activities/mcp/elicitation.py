"""Turns the questions that a server asks during a call into requests for a person.

An answer may take days, and no call stays open for that long. So the call is ended and the tool
suspends. Once there is an answer, the call is sent again, and the server gets the answer when it
asks the same question.
"""

import json
import re
from typing import Any

import mcp_types as types
from pydantic import ValidationError

from batonpass.activities.mcp.schema import Schema
from batonpass.activities.mcp.target import Target
from batonpass.agents.context import Suspended, ToolContext
from batonpass.types.requests import Ask, Decision

STARTS_AGAIN = " (The call was stopped at this question. An answer sends it again from its start.)"
_DID_NOT_FIT = " (The last answer did not fit: "


class Questions:
    """The questions of one call, and people's answers to them so far."""

    def __init__(self, target: Target, ctx: ToolContext, *, idempotent: bool) -> None:
        self._target, self._ctx = target, ctx
        self._opening = f"The {target} asks: "
        # The server may have acted before it asked, so whoever answers must know of the repeat.
        self._warning = "" if idempotent else STARTS_AGAIN
        self._unused = [each for each in ctx.decisions if self._is_form(each)]
        self._unanswered: Ask | None = None

    def check_last_answer(self) -> None:
        """Ask again if the latest answer does not fit its form, before anything is sent."""
        if self._unused and (misfit := _misfit(last := self._unused[-1])):
            prompt = f"{_first_prompt(last)}{_DID_NOT_FIT}{misfit})"
            raise Suspended(
                Ask(kind="input", prompt=prompt, answer_schema=last.request.answer_schema)
            )

    def answer(self, params: types.ElicitRequestParams) -> types.ElicitResult | None:
        """A person's answer. If there is none, the question is kept for `suspend_if_asked`."""
        prompt = self._prompt(params) + self._warning
        try:
            if params.mode == "url":
                self._ctx.authorize(prompt, self._url(params))
                return types.ElicitResult(action="accept")
            return types.ElicitResult(action="accept", content=self._form(prompt, params))
        except Suspended as suspended:
            self._unanswered = self._unanswered or suspended.ask
        except ValueError:
            pass  # Nobody could answer a form with a broken schema, or visit such a URL.
        return None

    def suspend_if_asked(self, error: types.ErrorData | None = None) -> None:
        """Suspend the tool if its call failed because a question has no answer yet."""
        if self._unanswered:
            raise Suspended(self._unanswered)
        if not error or error.code != types.URL_ELICITATION_REQUIRED:
            return
        # With this error a server says that it will not start until some pages have been visited.
        try:
            pages = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
            visits = [(self._prompt(page), self._url(page)) for page in pages]
        except ValueError:
            return
        # Each is asked for in turn. If all have been confirmed in vain, they are asked for again.
        while visits:
            for prompt, url in visits:
                self._ctx.authorize(prompt, url)

    def _form(self, prompt: str, params: types.ElicitRequestFormParams) -> Any:
        schema = json.loads(self._target.redact(json.dumps(params.requested_schema)))
        Schema(schema)
        for decision in self._unused:
            asked = _first_prompt(decision), decision.request.answer_schema
            if asked == (prompt, schema) and not _misfit(decision):
                self._unused.remove(decision)
                return decision.data
        raise Suspended(Ask(kind="input", prompt=prompt, answer_schema=schema))

    def _is_form(self, decision: Decision) -> bool:
        request = decision.request
        return request.kind == "input" and request.prompt.startswith(self._opening)

    def _prompt(self, params: types.ElicitRequestParams) -> str:
        return self._opening + self._target.redact(params.message)

    def _url(self, params: types.ElicitRequestURLParams) -> str:
        if not re.match("https?://", params.url, re.IGNORECASE):
            raise ValueError("not a web page")
        return self._target.redact(params.url)


def _first_prompt(decision: Decision) -> str:
    return decision.request.prompt.partition(_DID_NOT_FIT)[0]


def _misfit(decision: Decision) -> str | None:
    if misfit := Schema(decision.request.answer_schema or {}).misfit(decision.data):
        return misfit
    try:
        types.ElicitResult.model_validate({"action": "accept", "content": decision.data})
    except ValidationError:
        return "it must be an object of strings, numbers, booleans and lists of strings"
    return None
