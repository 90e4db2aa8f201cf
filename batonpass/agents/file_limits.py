"""Which files a model can be shown."""

from collections.abc import Collection
from dataclasses import dataclass

from batonpass.types.files import MAX_FILE_BYTES, VIEWABLE, Attachment, size_in_words


@dataclass(frozen=True, kw_only=True)
class FileLimits:
    """A model's `file_limits`. In place of a file that is past them, the model reads a note.

    A model without that attribute has these defaults. Sizes are in bytes, before base64.
    """

    media_types: Collection[str] = VIEWABLE
    """By default PNG, JPEG, GIF, WebP and PDF. Text files are put into the message's text."""
    max_image_bytes: int = 20_000_000
    max_total_bytes: int = MAX_FILE_BYTES
    """Of all the images and PDFs in one request. The oldest are left out first."""
    max_files: int = 100
    """In one request. The oldest are left out first."""

    def obstacle(self, file: Attachment) -> str | None:
        """Why the model cannot be shown this file, even by itself."""
        if file.is_text:
            return None
        if file.media_type not in self.media_types:
            return f"this model takes {', '.join(sorted(self.media_types)) or 'only text'}"
        most = self.max_total_bytes
        if file.media_type.startswith("image/"):
            most = min(most, self.max_image_bytes)
        return f"this model takes at most {size_in_words(most)}" if file.size > most else None
