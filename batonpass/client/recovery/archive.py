"""The export file: one JSON object, with a version, a checksum and perhaps encrypted content."""

import base64
import hashlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import History
from temporalio.converter import PayloadCodec

from batonpass.client.core.records import Record
from batonpass.types.checkpoint import CHECKPOINT_VERSION, Checkpoint
from batonpass.types.errors import Refused

FORMAT, VERSION = "batonpass-export", 1
_JSON = b"json/plain"


@dataclass(frozen=True)
class Archive:
    checkpoint: Checkpoint
    """The root's, which holds its children's. No log is carried by reference."""
    records: list[Record]

    @property
    def latest(self) -> Record:
        return [record for record in self.records if record.run_id == self.records[0].run_id][-1]


async def write(archive: Archive, path: Path, codec: PayloadCodec | None) -> None:
    content: Any = {
        "checkpoint": json.loads(archive.checkpoint.encode()),
        "histories": [
            {"workflow_id": record.run_id, "run_id": record.execution}
            | MessageToDict(History(events=record.events))
            for record in archive.records
        ],
    }
    payload = Payload(metadata={"encoding": _JSON}, data=_compact(content))
    if codec and (encoded := (await codec.encode([payload]))[0]) != payload:
        content = base64.b64encode(encoded.SerializeToString()).decode()
    document = {"format": FORMAT, "version": VERSION, "sha256": _sum(content), "content": content}
    try:
        _replace(path, _compact(document) + b"\n")
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None


def _replace(path: Path, data: bytes) -> None:
    """All or nothing, so that an earlier export outlives a full disk."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


async def read(path: Path, codec: PayloadCodec | None) -> Archive:
    content = _content(path)
    if isinstance(content, str):
        payload = Payload.FromString(base64.b64decode(content))
        payload = (await codec.decode([payload]))[0] if codec else payload
        if payload.metadata.get("encoding") != _JSON:
            raise Refused(f"{path} was written with a payload codec that this client lacks.")
        content = json.loads(payload.data)
    _require_known(path, content["checkpoint"]["version"], CHECKPOINT_VERSION)
    return Archive(
        Checkpoint.model_validate_json(_compact(content["checkpoint"])),
        [
            Record(
                history["workflow_id"],
                history["run_id"],
                list(ParseDict(history, History(), ignore_unknown_fields=True).events),
            )
            for history in content["histories"]
        ],
    )


def _content(path: Path) -> Any:
    damaged = Refused(f"{path} is damaged, cut short or not an export. Export the run again.")
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise damaged from None
    match document:
        case {"format": str(format), "version": int(version)} if format == FORMAT:
            _require_known(path, version, VERSION)
            if document.get("sha256") != _sum(document.get("content")):
                raise Refused(
                    f"{path} is damaged or was edited: its checksum does not match. "
                    "Use an unchanged copy, or export the run again."
                )
            return document["content"]
    raise damaged


def _require_known(path: Path, version: int, known: int) -> None:
    if version > known:
        raise Refused(
            f"{path} is from a newer release (version {version}; this one reads up to {known}). "
            "Upgrade batonpass."
        )


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _sum(content: Any) -> str:
    """A formatter may indent the file, but not sort it: idempotency keys depend on the order."""
    return hashlib.sha256(_compact(content)).hexdigest()
