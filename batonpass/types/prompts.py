"""What a model is told in a turn, besides the messages."""

from batonpass.types.base import JsonObject, Wire, digest


class Prompt(Wire):
    """An agent's instructions and tools, as one turn sent them to the model."""

    instructions: str = ""
    tools: list[JsonObject] = []
    """Each has a `name`, a `description` and the JSON Schema of its `parameters`."""
    output_schema: JsonObject | None = None

    @property
    def digest(self) -> str:
        return digest(self.instructions, self.tools, self.output_schema, length=12)
