"""Scripted turns that each cost a known amount."""

from batonpass import Price, tool
from batonpass.models import ModelReply
from batonpass.testing import call
from batonpass.types import Usage

PRICES = {"scripted:model": Price(input=1000, output=1000)}
"""A turn of `turns` costs ten cents."""


@tool
async def work() -> str:
    return "ok"


WORK = [call("work")]


def turns(*calls):
    """A script with a turn for each list of calls, and then an answer. Each takes 100 tokens."""
    usage = Usage(input_tokens=90, output_tokens=10)
    replies = [ModelReply(text="So far.", calls=each, usage=usage) for each in calls]
    return [*replies, ModelReply(text="Done.", usage=usage)]
