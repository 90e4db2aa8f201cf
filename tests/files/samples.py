"""Small files, and a model that keeps the bytes that it was shown."""

import sqlalchemy as sa

from batonpass import File
from batonpass.store import schema
from batonpass.testing import ScriptedModel

PNG = b"\x89PNG\r\n\x1a\n"


def png(name="photo.png", body=b"pixels \xfb\xff\xfe"):
    return File(name=name, data=PNG + body)


def pdf(name="receipt.pdf", body=b"total 40 \xfb\xff\xfe"):
    return File(name=name, data=b"%PDF-1.7\n" + body)


def shown(request):
    """The bytes of each file in a request, in order."""
    messages = (each for each in request.messages if each.role != "assistant")
    return [request.read(file) for message in messages for file in message.files]


def last_shown(model: ScriptedModel, agent="A"):
    return shown([request for request in model.requests if request.agent == agent][-1])


async def blobs_of(store):
    """Each blob as the database has it."""
    return await store._database.read(lambda db: list(db.scalars(sa.select(schema.blobs.c.data))))
