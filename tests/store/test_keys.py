import sys
import traceback

import pytest

from batonpass.store import Keys
from batonpass.types.errors import ConfigError


def test_the_first_key_encrypts_and_all_decrypt(new_key, monkeypatch):
    old, new = new_key(), new_key()
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", f"{new}, {old}\n")
    both = Keys.from_env()
    assert both.decrypt(Keys(old).encrypt(b"before")) == b"before"
    assert Keys(new).decrypt(both.encrypt(b"after")) == b"after"
    assert both.encrypt(b"same") != both.encrypt(b"same")


def test_an_unset_or_empty_variable_means_no_keys(monkeypatch):
    assert Keys.from_env() is None
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", "")
    assert Keys.from_env() is None


@pytest.mark.parametrize("bad", ["hunter2", "aHVudGVyMg==", "é" * 44, "ab" * 32])
def test_a_malformed_key_is_named_by_position_and_not_shown(new_key, bad):
    with pytest.raises(ConfigError, match="Key 2 of BATONPASS_ENCRYPTION_KEYS") as caught:
        Keys(new_key(), bad)
    assert bad not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_key_is_named_by_id_and_not_shown(new_key):
    right, wrong = new_key(), new_key()
    with pytest.raises(ConfigError, match="Add that key to BATONPASS_ENCRYPTION_KEYS") as caught:
        Keys(wrong).decrypt(Keys(right).encrypt(b"data"))
    assert Keys(right).current_id.hex() in str(caught.value)
    assert wrong not in str(caught.value)


def test_any_change_to_a_ciphertext_is_detected(new_key):
    keys = Keys(new_key())
    good = keys.encrypt(b"data")
    for at in range(len(good)):
        for bad in [good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]]:
            with pytest.raises(ConfigError):
                keys.decrypt(bad)


def test_without_cryptography_the_extra_is_named(new_key, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.aead", None)
    with pytest.raises(ConfigError, match=r"batonpass\[encryption\]"):
        Keys(new_key())
