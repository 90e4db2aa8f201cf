"""What is taken as a file, and what is not taken as a reference to one."""

import base64
import hashlib

import pytest
from pydantic import ValidationError

from batonpass import File, Refused
from batonpass.store import Store
from batonpass.store.files import FileMissing, load_file, store_files
from batonpass.types import Artifact, Attachment
from batonpass.types.files import MAX_FILE_BYTES
from batonpass.types.start import RunInput
from tests.files.samples import PNG, png


@pytest.mark.parametrize(
    ("name", "data", "stated", "media_type"),
    [
        ("photo.png", b"\xff\xd8\xff\xe0", "", "image/jpeg"),
        ("photo", PNG, "application/octet-stream", "image/png"),
        ("scan", b"RIFF\n\0\0\0WEBP", "", "image/webp"),
        ("ORDERS.CSV", b"a,b", "", "text/csv"),
        ("notes.md", b"# Notes", "", "text/plain"),
        ("notes.md", b"# Notes", "application/octet-stream", "text/plain"),
        ("orders.csv", b"a,b", "application/vnd.ms-excel", "text/csv"),
        ("notes", b"a", "Text/Plain; charset=utf-8", "text/plain"),
        ("orders.csv.gz", b"\x1f\x8b", "", "application/octet-stream"),
    ],
)
def test_the_media_type_is_the_real_one(name, data, stated, media_type):
    assert File(name=name, data=data, media_type=stated).media_type == media_type


def test_text_is_known_by_the_types_that_browsers_state_for_it():
    def is_text(stated):
        return Attachment(name="upload", data=b"a: 1", media_type=stated).is_text

    text = ["x-yaml", "yaml", "toml", "x-ndjson", "ld+json", "json", "xml"]
    assert all(is_text(f"application/{each}") for each in text) and is_text("message/rfc822")
    assert not any(is_text(f"application/{each}") for each in ("zip", "x-sqlite3", "epub+zip"))


def test_a_name_from_macos_becomes_one_that_a_model_can_write():
    assert png("Rec\u0327u 9.41\u202fAM.png").name == "Reçu 9.41 AM.png"


def test_a_file_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    (tmp_path / "empty").touch()
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "empty", "cannot be used: the file is empty"),
        (tmp_path / "huge", "over the limit of 32 MiB"),
        ("https://example.com/a.png", "fetches no URL"),
    ]:
        with pytest.raises(Refused, match=cause):
            File.read(path)


def test_json_has_a_file_in_base64_and_neither_a_url_nor_a_large_one():
    def start(data):
        files = [{"name": "a", "data": data}]
        return RunInput.model_validate({"agent": "A", "input": "x", "files": files})

    data = png().data
    for written in (base64.encodebytes(data), base64.urlsafe_b64encode(data)):
        [file] = start(written.decode()).files
        assert (file.data, file.size, file.media_type) == (data, len(data), "image/png")
    with pytest.raises(ValidationError, match="no URL"):
        start("https://example.com/a.png")
    with pytest.raises(ValidationError, match="at most 1 MiB"):
        start(base64.b64encode(bytes(2**20 + 1)).decode())


async def test_a_made_up_reference_reads_nothing(tmp_path):
    store, file = Store(f"sqlite:///{tmp_path / 'store.db'}"), png()
    [real], [again] = await store_files(store, [file]), await store_files(store, [file])
    assert await load_file(store, real) == file.data
    assert again.key != real.key
    from_content = "sha256:" + hashlib.sha256(file.data).hexdigest()
    of_a_payload = await store.blobs.put(bytes(31) + file.data)
    for change in ({"key": from_content}, {"key": of_a_payload}, {"size": 1}):
        with pytest.raises(FileMissing):
            await load_file(store, real.model_copy(update=change))
    with pytest.raises(Refused, match="list of File"):
        await store_files(store, [real])
    await store.close()


def test_neither_a_file_nor_a_json_artifact_can_be_made_of_a_reference():
    reference = Attachment(name="a", size=1, key="sha256:" + "0" * 64)
    with pytest.raises(ValidationError):
        File.model_validate_json(reference.encode())
    with pytest.raises(ValueError, match="reserved for files"):
        Artifact.of("mine", Artifact.of_file(reference).content)


def test_a_files_artifact_travels_with_only_the_fields_and_types_of_the_first_release():
    artifact = Artifact.of("photo", png())
    written = artifact.model_dump(mode="json")
    assert written.keys() == {"name", "type", "content", "version", "made_by", "task_id"}
    assert written["type"] == "json"
    read = Artifact.model_validate_json(artifact.encode())
    assert (read.type, read.value, read.file.media_type) == ("bytes", png().data, "image/png")
