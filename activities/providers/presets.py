"""What differs from one provider to the next, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Preset:
    format: Literal["chat", "responses", "anthropic"]
    base_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    needs_key: bool = True
    header_variables: Mapping[str, str] = field(default_factory=dict)
    structured_output: bool = False
    """Whether it can hold an answer to a schema and still call tools."""
    binds_reasoning: bool = False
    """Whether it refuses reasoning once anything before it has changed, as Claude does."""
    output_cap: str = "max_tokens"
    """Chat Completions has two names for this, and a server ignores or refuses the other."""
    message_filler: Mapping[str, Any] = field(default_factory=dict)
    """What an assistant message needs where it has no reasoning from this provider."""
    call_filler: Mapping[str, Any] = field(default_factory=dict)
    """The same for a call."""
    signs_calls_in_details: bool = False
    """Whether a message with calls needs a Gemini signature in its `reasoning_details`."""
    cuts_silently: bool = False
    """Whether it drops the start of a conversation that is too long, and reports no error."""

    def for_model(self, model: str) -> "Preset":
        """OpenRouter passes on the rules of each model's maker.

        Claude refuses a signature once the conversation before it has changed. Gemini takes one
        even then, and refuses a call that comes without.
        """
        if self is PRESETS["openrouter"] and "google/gemini" in model:
            return replace(self, binds_reasoning=False, signs_calls_in_details=True)
        return self


NO_SIGNATURE = "skip_thought_signature_validator"
"""What Gemini accepts in place of a signature, for a call that another model made."""


_OPENAI = ("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

PRESETS = {
    "openai": Preset(
        "responses", *_OPENAI, header_variables=_OPENAI_HEADERS, structured_output=True
    ),
    "openai-chat": Preset(
        "chat",
        *_OPENAI,
        header_variables=_OPENAI_HEADERS,
        structured_output=True,
        output_cap="max_completion_tokens",
    ),
    "anthropic": Preset(
        "anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        structured_output=True,
        binds_reasoning=True,
    ),
    "ollama": Preset(
        "chat",
        "http://localhost:11434/v1",
        "OLLAMA_BASE_URL",
        ("OLLAMA_API_KEY",),
        needs_key=False,
        cuts_silently=True,
    ),
    "openrouter": Preset(
        "chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_BASE_URL",
        ("OPENROUTER_API_KEY",),
        binds_reasoning=True,
    ),
    "gemini": Preset(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        call_filler={"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}},
    ),
    "deepseek": Preset(
        "chat",
        "https://api.deepseek.com",
        "DEEPSEEK_BASE_URL",
        ("DEEPSEEK_API_KEY",),
        message_filler={"reasoning_content": ""},
    ),
}
