"""The token of a signed answer: who said what, to which request, about which arguments."""

import time
from typing import Any

from pydantic import StrictBool, ValidationError
from pydantic_core import to_json, to_jsonable_python

from batonpass.signing.keys import signing_keys
from batonpass.types.approvers import Name, Names, Person, fingerprint
from batonpass.types.base import BRIEF_FROM_BYTES, Json, JsonObject, Wire, explain
from batonpass.types.errors import Refused
from batonpass.types.requests import Answer, Request

AUDIENCE = "batonpass"
CLOCK_SKEW_SECONDS = 60


class Claims(Wire):
    aud: str | list[str]
    sub: Name
    groups: Names = []
    run: str
    request: str
    tool: str
    ok: StrictBool
    arguments: JsonObject | str
    """The final ones, or their `fingerprint`."""
    data: Json = None
    iat: float | None = None
    nbf: float | None = None
    exp: float | None = None


def sign(request: Request, answer: Answer, person: Person) -> str:
    """It has no expiry, so that an answer which is queued counts however late a worker comes."""
    if request.id != request.signed_id():
        raise Refused(f"Request {request.id} does not show the call that its id stands for.")
    final = _final(request, answer)
    claims = Claims(
        aud=AUDIENCE,
        sub=person.id,
        groups=person.groups,
        run=request.root_id,
        request=request.id,
        tool=request.tool,
        ok=answer.ok,
        arguments=final if len(to_json(final)) < BRIEF_FROM_BYTES else fingerprint(final),
        data=answer.data,
    )
    written = claims.model_dump(mode="json", exclude_defaults=True)
    return signing_keys().sign(written | {"iat": int(time.time())})


def verify(request: Request, answer: Answer, *, now: float | None) -> Person:
    """Who signed this answer to this request. Raises `Refused` if its token says anything else.

    `now` is None for a vote that was counted earlier, whose token may have expired since.
    """
    try:
        claims = Claims.model_validate(signing_keys().verify(answer.token or ""))
    except ValidationError as error:
        raise Refused(f"the token's claims are malformed: {explain(error)}") from None
    signed = claims.arguments
    fits = {
        "another audience": claims.aud == AUDIENCE
        or (isinstance(claims.aud, list) and AUDIENCE in claims.aud),
        "another run": claims.run == request.root_id,
        "another request": claims.request == request.id,
        "another tool": claims.tool == request.tool,
        "another verdict": claims.ok == answer.ok,
        "other arguments": (signed if isinstance(signed, str) else fingerprint(signed))
        == fingerprint(_final(request, answer)),
        "other data": fingerprint(claims.data) == fingerprint(to_jsonable_python(answer.data)),
    }
    if misfit := next((name for name, does_fit in fits.items() if not does_fit), None):
        raise Refused(f"the token of {claims.sub} is for {misfit}")
    if now is not None and claims.exp is not None and claims.exp < now - CLOCK_SKEW_SECONDS:
        raise Refused(f"the token of {claims.sub} has expired")
    if now is not None and claims.nbf is not None and claims.nbf > now + CLOCK_SKEW_SECONDS:
        raise Refused(f"the token of {claims.sub} is not valid yet")
    return Person(id=claims.sub, groups=claims.groups)


def _final(request: Request, answer: Answer) -> dict[str, Any]:
    # An edit may hold Python values, such as a `Decimal`, until it is sent.
    edits: dict[str, Any] = to_jsonable_python(answer.arguments or {})
    return request.arguments | edits
