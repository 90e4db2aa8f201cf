import pytest

from batonpass.types.redaction import redact


@pytest.mark.parametrize(
    "template",
    [
        "could not connect to postgresql://app:{}@db.example:5432/shop",
        "redis://:{}@cache",
        "host=db password={} dbname=shop",
        "Server=db;Pwd={};Database=shop",
        "GET https://example.com/a?access_token={}&page=2 failed",
        "PGPASSWORD={}",
        "password: {} was refused",
        "Command '['mysql', '--password', '{}']' returned 1",
        "headers: Authorization: Bearer {}",
    ],
)
@pytest.mark.parametrize("secret", ["s3cret-word", "p@ss/w:rd"])
def test_a_credential_is_masked_and_the_rest_is_kept(template, secret):
    assert redact(template.format(secret)) == template.format("***")


@pytest.mark.parametrize(
    "text", ["{'password': 'two words'}", '{"api_key":"two words"}', "Login(password='two words')"]
)
def test_a_quoted_credential_is_masked_whole(text):
    assert "two" not in redact(text) and "words" not in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "password: too short",
        "max_tokens=100 is too few",
        "https://example.com:8443/users/ana@example.com",
        "The bearer of this token is unknown.",
    ],
)
def test_ordinary_messages_stay_as_they_are(text):
    assert redact(text) == text
