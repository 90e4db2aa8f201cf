"""Keys and tokens, checked against another JWT library."""

import base64
from datetime import UTC, datetime

import jwt
import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from batonpass import Answer, ConfigError, Refused
from batonpass.signing import tokens
from batonpass.signing.keys import SigningKeys
from batonpass.types.approvers import Quorum, fingerprint
from batonpass.types.requests import Request
from tests.payments import ANA, KEY, TWO

CLAIMS = {"sub": "ana"}


def pair(private):
    secret = private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = private.public_key().public_bytes(
        pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo
    )
    return secret.decode(), public.decode()


PAIRS = {
    "ES256": pair(ec.generate_private_key(ec.SECP256R1())),
    "RS256": pair(rsa.generate_private_key(65537, 2048)),
}
PUBLIC = [public for _, public in PAIRS.values()]


@pytest.mark.parametrize("algorithm", PAIRS)
def test_a_public_key_verifies_and_cannot_sign(algorithm):
    private, public = PAIRS[algorithm]
    worker = SigningKeys(public)
    assert jwt.decode(SigningKeys(private).sign(CLAIMS), public, [algorithm]) == CLAIMS
    assert worker.verify(jwt.encode(CLAIMS, private, algorithm, {"kid": "any"})) == CLAIMS
    with pytest.raises(ConfigError, match="can only verify"):
        worker.sign(CLAIMS)
    for wrong in (jwt.encode(CLAIMS, None, "none"), jwt.encode(CLAIMS, KEY, "HS256")):
        with pytest.raises(Refused, match="not signed by any key"):
            worker.verify(wrong)


def test_the_first_key_signs_and_all_verify():
    private, public = PAIRS["ES256"]
    on_one_line = public.replace("\n", "\\n")
    rotated = SigningKeys(f'{"n" * 40}, {KEY} ,"{on_one_line}"')
    assert jwt.decode(rotated.sign(CLAIMS), "n" * 40, ["HS256"]) == CLAIMS
    for earlier in (KEY, private):
        assert rotated.verify(SigningKeys(earlier).sign(CLAIMS)) == CLAIMS


@pytest.mark.parametrize(
    "key",
    [
        "short",
        "",
        "/run/secrets/the-public-key-of-approvals.pem",
        *(public[:-40] for public in PUBLIC),
        *("".join(public.splitlines()[1:-1]) for public in PUBLIC),
        base64.b64encode(PUBLIC[0].encode()).decode(),
    ],
    ids=lambda key: key[:8],
)
def test_what_is_no_key_is_never_taken_for_a_secret(key):
    with pytest.raises(ConfigError, match="Key 2 of BATONPASS_SIGNING_KEY") as refused:
        SigningKeys(f"{KEY},{key}")
    assert KEY not in str(refused.value)


def request_with(**arguments):
    place = {"id": "", "agent": "A", "path": ["A"], "root_id": "run", "run_id": "run"}
    shown = {"kind": "approval", "prompt": "Pay?", "tool": "pay", "arguments": arguments}
    request = Request(**place, **shown, opened_at=datetime.now(UTC), quorum=Quorum(approvers=[TWO]))
    return request.model_copy(update={"id": request.signed_id()})


def test_our_token_has_the_documented_claims(signing_key):
    request = request_with(amount=5, iban="X")
    token = tokens.sign(request, Answer(ok=True, arguments={"amount": 4}), ANA)
    claims = jwt.decode(token, KEY, ["HS256"], audience="batonpass")
    assert claims.pop("iat") and claims == {
        "aud": "batonpass",
        "sub": "ana",
        "groups": ["finance"],
        "run": "run",
        "request": request.id,
        "tool": "pay",
        "ok": True,
        "arguments": {"amount": 4, "iban": "X"},
    }


def test_a_request_that_shows_another_call_than_its_id_stands_for_is_not_signed(signing_key):
    request = request_with(amount=5000).model_copy(update={"arguments": {"amount": 5}})
    with pytest.raises(Refused, match="does not show the call"):
        tokens.sign(request, Answer(ok=True), ANA)


def test_arguments_compare_as_json_does_in_any_language():
    assert fingerprint({"a": 5.0, "b": ["é"]}) == fingerprint({"b": ["é"], "a": 5})
    assert len({fingerprint(each) for each in (1, True, "1", 1.5, [1], None)}) == 6
