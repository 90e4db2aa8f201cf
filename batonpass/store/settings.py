"""Reading settings from the environment."""

import os


def unquoted(text: str) -> str:
    """`text` without the white space and the quotes around it.

    An env file from Windows leaves a carriage return, and `docker --env-file` keeps quotes.
    """
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1].strip()
    return text


def setting(name: str) -> str:
    """The variable's value, which is empty if it is not set."""
    return unquoted(os.environ.get(name, ""))
