"""Moving a tree's files out of one store and into another."""

import logging
from collections.abc import Iterator

from batonpass.store import Store
from batonpass.store.files import file_blob
from batonpass.types.artifacts import Artifact
from batonpass.types.base import Wire
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.files import Attachment

logger = logging.getLogger("batonpass")


async def blobs_of_files(store: Store, root: Checkpoint) -> list[bytes]:
    """Every file that the tree refers to, as it is stored. Its transcripts must be inline."""
    blobs = []
    for key, name in {file.key: file.name for file in _files_in(root) if file.key}.items():
        if blob := await file_blob(store, key):
            blobs.append(blob)
        else:
            logger.warning("The export lacks the file %r, which is not in the store.", name)
    return blobs


def _files_in(value: object) -> Iterator[Attachment]:
    if isinstance(value, Attachment):
        yield value
    elif isinstance(value, Artifact):
        yield from filter(None, [value.file])
    elif isinstance(value, Wire | list):
        for part in vars(value).values() if isinstance(value, Wire) else value:
            yield from _files_in(part)
