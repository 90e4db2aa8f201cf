"""Reading the prompts that workers have kept."""

from batonpass.store.store import Store
from batonpass.types.prompts import Prompt


async def load_prompt(store: Store, key: str | None) -> Prompt | None:
    """None if the turn's worker kept no prompt, or if this store does not have it."""
    if key and await store.blobs.has(key):
        return Prompt.model_validate_json(await store.blobs.get(key))
    return None
