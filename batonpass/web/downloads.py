"""A run's files and other artifacts, as downloads that cannot run as a page."""

from urllib.parse import quote

from starlette.responses import Response

from batonpass.types import Artifact
from batonpass.web.access import Access
from batonpass.web.problems import Problem

SHOWN_IN_PLACE = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""These hold no script. Any other type is saved, and never shown."""


async def download(
    access: Access, run_id: str, name: str, *, version: int | None = None, file: str | None = None
) -> Response:
    """An artifact of this run or child: its latest version, that `version`, or that `file`.

    `file` is the `id` or the `key` of an event's attachment. It is looked up among the run's own
    artifacts, so a key from another run opens nothing.
    """
    artifacts = await (await access.run(run_id)).artifacts()
    for artifact in reversed(artifacts):
        is_named = _is_file(artifact, file) if file else artifact.name == name
        if is_named and version in (None, artifact.version):
            return _response(artifact.name, *await _content(access, artifact))
    raise Problem(404, "no_artifact", f"Run {run_id!r} has no such artifact as {name!r}.")


def _is_file(artifact: Artifact, id_or_key: str) -> bool:
    return (file := artifact.file) is not None and id_or_key in (file.id, file.key)


async def _content(access: Access, artifact: Artifact) -> tuple[bytes, str]:
    if artifact.file:
        file = await access.client.read_file(artifact.file)
        return file.data, file.media_type
    if artifact.type == "bytes":
        return artifact.value, "application/octet-stream"
    return artifact.text.encode(), "application/json" if artifact.type == "json" else "text/plain"


def _response(name: str, data: bytes, media_type: str) -> Response:
    # Served under its own type, a model's script or style sheet would pass our policy's 'self'.
    is_inert = media_type in (*SHOWN_IN_PLACE, "application/pdf", "application/json", "text/plain")
    disposition = "inline" if media_type in SHOWN_IN_PLACE else "attachment"
    printable = "".join(each if each.isprintable() and each not in "/\\" else "_" for each in name)
    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(printable, safe='')}",
        "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    }
    return Response(data, 200, headers, media_type if is_inert else "application/octet-stream")
