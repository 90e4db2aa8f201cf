"""Undoing what a formatter such as `jq` does to the numbers in an export of version 1.

It writes 49.0 as 49 and rounds long integers, which breaks that version's checksum. The payloads
in the file's histories are in base64, so they still have each number as it was.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from google.protobuf.json_format import MessageToDict

from batonpass.client.core.records import Record, payloads_in
from batonpass.types.checkpoint import Checkpoint

MAX_TRIES = 256


def restore_numbers(content: Any, records: list[Record]) -> Iterator[Any]:
    """Change `content`, in place, to each form that it may have had. The checksum tells which."""
    forms: dict[tuple[str, float], dict[str, Any]] = defaultdict(dict)
    for holder, index, name in _numbers(list(_intact_values(content, records))):
        forms[name, float(holder[index])][repr(holder[index])] = holder[index]
    places, choices = [], []
    for holder, index, name in _numbers(content):
        if known := forms.get((name, float(holder[index]))):
            places.append((holder, index))
            choices.append(list(known.values()))
    for numbers in islice(product(*choices), MAX_TRIES):
        for (holder, index), number in zip(places, numbers, strict=True):
            holder[index] = number
        yield content


def _intact_values(content: Any, records: list[Record]) -> Iterator[Any]:
    """The payloads, and the parts of the file whose types say which numbers are floats."""
    for event in (event for record in records for event in record.events):
        yield MessageToDict(event)
        for payload in payloads_in(event):
            with suppress(ValueError):
                yield json.loads(payload.data)
    typed = json.loads(Checkpoint.model_validate_json(json.dumps(content["checkpoint"])).encode())
    for holder, index, name in _numbers(typed):
        if isinstance(holder[index], float) and abs(holder[index]) < 2**53:
            yield {name: holder[index]}


def _numbers(holder: Any, name: str = "") -> Iterator[tuple[Any, Any, str]]:
    """For each number: the object or list that holds it, its index there, and the nearest key."""
    for index, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        key = index if isinstance(index, str) else name
        if isinstance(value, dict | list):
            yield from _numbers(value, key)
        elif type(value) in (int, float):
            yield holder, index, key
