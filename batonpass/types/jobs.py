"""Outside jobs: a tool starts one and ends, and its result is delivered to the run later."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator
from pydantic_core import from_json, to_json

from batonpass.types.base import Json, Strict, Wire

MAX_DELIVERY_BYTES = 2**20

JobName = Annotated[str, Field(min_length=1, max_length=200)]


class Deferred(Wire):
    """What a call waits for once its tool has returned."""

    job: JobName | None = None
    """The name under which its result is delivered. Without one, it only waits for `until`."""
    until: datetime | None = None
    """When the job expires, or the sleep ends."""


class Delivery(Strict):
    """The result of an outside job."""

    name: JobName
    data: Json

    @model_validator(mode="after")
    def _is_json(self) -> Self:
        try:
            text = to_json(self.data)
            from_json(text, allow_inf_nan=False)  # NaN would be sent on as null.
        except ValueError as error:
            raise ValueError(f"data is not JSON: {error}") from None
        if len(text) > MAX_DELIVERY_BYTES:
            raise ValueError(f"data takes over {MAX_DELIVERY_BYTES // 2**20} MiB; send its address")
        return self


class EndedJob(Wire):
    name: str
    data: Json = None
    expired: bool = False
    until: datetime | None = None
    """Of the wait that has expired. Another call may wait longer for the same job."""
    early: bool = False
    """It was delivered before any call waited for it, and none has since."""
    size: int = 0
    """Of its data, in bytes."""


class JobWaiter(Wire):
    """An agent tells the root which job one of its calls waits for."""

    run_id: str
    name: str
    until: datetime | None = None
