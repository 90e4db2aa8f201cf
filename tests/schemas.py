"""The JSON Schemas of the wire contract. `python -m tests.schemas` writes them to docs/schemas."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from batonpass.types.control import Receipt, Send, Spawn
from batonpass.types.jobs import Delivery
from batonpass.types.requests import Answer, Request
from batonpass.types.result import Result, Status
from batonpass.types.start import RunInput

FOLDER = Path(__file__).parents[1] / "docs" / "schemas"


class Input(RunInput):
    checkpoint: dict[str, Any] | None = Field(
        default=None, description="To retry: the `checkpoint` query's reply, unchanged."
    )
    task: None = Field(default=None, description="Only a parent run sets it.")


SENT = {"input": Input, "answer": Answer, "deliver": Delivery, "send": Send, "spawn": Spawn}
READ = {"result": Result, "request": Request, "status": Status, "receipt": Receipt}


def schemas():
    return {
        name: {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        | kind.model_json_schema(mode="validation" if name in SENT else "serialization")
        for name, kind in (SENT | READ).items()
    }


def published():
    return {path.stem: json.loads(path.read_bytes()) for path in FOLDER.glob("*.json")}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (FOLDER / f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
