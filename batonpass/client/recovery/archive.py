"""The export file: one JSON object, with a version, a checksum and perhaps encrypted content."""

import base64
import hashlib
import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import History
from temporalio.converter import PayloadCodec

from batonpass.client.core.records import Record, kind_of
from batonpass.client.recovery.numbers import restore_numbers
from batonpass.types.checkpoint import CHECKPOINT_VERSION, Checkpoint
from batonpass.types.errors import Refused

FORMAT, VERSION = "batonpass-export", 2
"""Version 1 held the checkpoint as an object. Now it is a string, which no formatter rewrites."""
_JSON = b"json/plain"


@dataclass(frozen=True)
class Archive:
    checkpoint: Checkpoint
    """The root's, which holds its children's. No transcript is carried by reference."""
    records: list[Record]
    files: list[bytes] = field(default_factory=list)
    """The blobs of the tree's files. Put into any store, they get the keys that they had."""

    @property
    def latest(self) -> Record:
        return [record for record in self.records if record.run_id == self.records[0].run_id][-1]


def is_file(source: str) -> bool:
    """Whether the text names an export file, rather than a run."""
    # `Path.is_file` would raise for an id that is too long to be a file's name.
    return source.endswith(".json") or os.path.isfile(source)  # noqa: PTH113


async def write(archive: Archive, path: Path, codec: PayloadCodec | None) -> None:
    content: Any = {
        "checkpoint": archive.checkpoint.encode().decode(),
        "histories": [
            {"workflow_id": record.run_id, "run_id": record.execution}
            | MessageToDict(History(events=record.events))
            for record in archive.records
        ],
    }
    if archive.files:
        content["files"] = [base64.b64encode(blob).decode() for blob in archive.files]
    payload = Payload(metadata={"encoding": _JSON}, data=_compact(content))
    if codec and (encoded := (await codec.encode([payload]))[0]) != payload:
        content = base64.b64encode(encoded.SerializeToString()).decode()
    document = {"format": FORMAT, "version": VERSION, "sha256": _sum(content), "content": content}
    try:
        _replace(path, _compact(document) + b"\n")
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None


def _replace(path: Path, data: bytes) -> None:
    """Write all of the file or none of it, so that an earlier export outlives a full disk."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


async def read(path: Path, codec: PayloadCodec | None) -> Archive:
    try:
        return await _read(path, codec)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is damaged, or was saved in an encoding other than UTF-8.") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        RecursionError,
        ParseError,
        DecodeError,
    ):
        raise Refused(
            f"{path} is damaged, cut short or not an export. Export the run again."
        ) from None


async def _read(path: Path, codec: PayloadCodec | None) -> Archive:
    content = _checked_content(path)
    if isinstance(content, str):
        payload = Payload.FromString(base64.b64decode(content))
        payload = (await codec.decode([payload]))[0] if codec else payload
        if payload.metadata.get("encoding") != _JSON:
            raise Refused(f"{path} was written with a payload codec that this client lacks.")
        content = json.loads(payload.data)
    state = content["checkpoint"]
    data = state if isinstance(state, str) else _compact(state)
    _require_known(path, json.loads(data)["version"], CHECKPOINT_VERSION)
    files = [base64.b64decode(blob) for blob in content.get("files", ())]
    return Archive(Checkpoint.model_validate_json(data), _records(content), files)


def _records(content: Any) -> list[Record]:
    records = [
        Record(
            history["workflow_id"],
            history["run_id"],
            list(ParseDict(history, History(), ignore_unknown_fields=True).events),
        )
        for history in content["histories"]
    ]
    if {kind_of(record.events[0]) for record in records} != {"workflow_execution_started"}:
        raise ValueError("a history is missing, or lacks its start")
    return records


def _checked_content(path: Path) -> Any:
    document = json.loads(path.read_bytes())
    if document["format"] != FORMAT:
        raise ValueError("another format")
    _require_known(path, document["version"], VERSION)
    content, checksum = document["content"], document["sha256"]
    if document["version"] > 1:
        matches = checksum == _sum(content)
    else:
        matches = checksum == _sum_of_version_1(content) or (
            isinstance(content, dict)
            and any(
                checksum == _sum_of_version_1(each)
                for each in restore_numbers(content, _records(content))
            )
        )
    if not matches:
        raise Refused(
            f"{path} is damaged or was edited: its checksum does not match. "
            "Use an unchanged copy, or export the run again."
        )
    return content


def _require_known(path: Path, version: int, known: int) -> None:
    if version > known:
        raise Refused(
            f"{path} is from a newer release (version {version}; this one reads up to {known}). "
            "Upgrade batonpass."
        )


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _sum(content: Any) -> str:
    """A checksum that stays the same when a formatter sorts keys, or writes 2.0 as 2."""
    uniform = json.loads(_compact(content), parse_int=float)
    return hashlib.sha256(json.dumps(uniform, sort_keys=True).encode()).hexdigest()


def _sum_of_version_1(content: Any) -> str:
    return hashlib.sha256(_compact(content)).hexdigest()
