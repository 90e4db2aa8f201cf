"""Files' bytes. Each is a blob, so encryption, rotation and pruning treat it like any other.

A blob is named by its content. A file's blob begins with a mark and a salt, so its key cannot be
worked out from the file, and a file's reference opens nothing but a file.
"""

import asyncio
import hashlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from batonpass.store.store import Store
from batonpass.types.artifacts import Artifact
from batonpass.types.errors import BatonpassError, Refused
from batonpass.types.files import MAX_FILES, Attachment, File

_MARK = b"batonpass file\0"
_SALT_BYTES = 16


class FileMissing(BatonpassError):
    """The store has no such file."""


async def store_file(store: Store, file: Attachment, scope: str | None = None) -> Attachment:
    """The file as a reference. Within a `scope`, which must be hard to guess, it is kept once."""
    if file.data is None:
        return file
    salt = hashlib.sha256(scope.encode()).digest() if scope else os.urandom(_SALT_BYTES)
    key = await store.blobs.put(_MARK + salt[:_SALT_BYTES] + file.data)
    return file.model_copy(update={"key": key, "data": None})


async def store_files(store: Store, files: Sequence[File]) -> list[Attachment]:
    """References to the files that a caller gives. A reference is not taken in place of one."""
    if not (isinstance(files, list | tuple) and all(isinstance(each, File) for each in files)):
        raise Refused('files must be a list of File, such as [File.read("receipt.pdf")].')
    if len(files) > MAX_FILES:
        raise Refused(f"A message takes at most {MAX_FILES} files, and this has {len(files):,}.")
    return [await store_file(store, Attachment.of(file)) for file in files]


async def store_artifacts(
    store: Store, artifacts: Iterable[Artifact], scope: str | None = None
) -> list[Artifact]:
    """The artifacts, with a reference in place of the bytes of those that are files."""
    return [
        Artifact.of_file(await store_file(store, file, scope))
        if (file := each.file) and file.data
        else each
        for each in artifacts
    ]


async def load_file(store: Store, file: Attachment) -> bytes:
    if file.data is not None:
        return file.data
    blob = await file_blob(store, file.key or "")
    data = blob[len(_MARK) + _SALT_BYTES :] if blob else b""
    # Limits are checked against the size that the reference states, so it must be true.
    if not data or len(data) != file.size:
        raise FileMissing(
            f"The store ({store._database.name}) has no file {file.name!r}. Unless it was pruned, "
            "the workers and clients do not share a store: give them all the same BATONPASS_STORE."
        )
    return data


async def file_blob(store: Store, key: str) -> bytes | None:
    """A file as it is stored, or None if the key names no file."""
    blob = await store.blobs.get(key) if await store.blobs.has(key) else b""
    return blob if blob.startswith(_MARK) else None


def readable(store: Store, artifacts: Iterable[Artifact]) -> list[Artifact]:
    """The artifacts, with the `value` of each file read from this store when it is asked for."""
    read = partial(_load_blocking, store)
    return [each._reading_with(read) if each.is_file else each for each in artifacts]


def _load_blocking(store: Store, file: Attachment) -> bytes:
    # On a thread of its own, since the caller's may be running an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, load_file(store, file)).result()
