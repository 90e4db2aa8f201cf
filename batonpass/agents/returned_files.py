"""Finding the files in what a tool returns."""

from typing import Any

from batonpass.agents.generators import fields_of
from batonpass.types.files import File


def without_files(result: Any) -> tuple[Any, list[File]]:
    """The result with each `File` in it, at any depth, replaced by its name; and those files."""
    files: list[File] = []

    def visit(value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if isinstance(value, File):
            files.append(value)
            return value.name
        before = len(files)
        visited: Any
        if isinstance(value, list | tuple):
            visited = [visit(each) for each in value]
        else:
            visited = {name: visit(each) for name, each in fields_of(value).items()}
        # A part without files is left as it is, with its own way of being written as JSON.
        return visited if len(files) > before else value

    rest = visit(result)
    return ("" if isinstance(result, File) else rest), files
