"""Reading an agent's instructions from a file."""

from pathlib import Path

from batonpass.types.errors import ConfigError


def read_prompt(path: Path, agent: str) -> str:
    """The text of a UTF-8 file. Any other encoding is refused, since a guess could be wrong."""

    def unreadable(cause: str) -> ConfigError:
        return ConfigError(
            f"The instructions of {agent} cannot be read from {path.absolute()}: {cause}"
        )

    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        hint = " A relative path starts at the folder in which the worker was started."
        raise unreadable(f"there is no such file.{'' if path.is_absolute() else hint}") from None
    except OSError as error:
        raise unreadable(f"{error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unreadable(
            f"it is not UTF-8 (line {line} has the byte 0x{error.object[error.start]:02X}). "
            "Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise unreadable("it has NUL bytes, as a UTF-16 or binary file does. Save it as UTF-8.")
    if not text.strip():
        raise ConfigError(f"The instructions of {agent} in {path.absolute()} are empty.")
    return text
