"""Everything that crosses Temporal. Changing a field or a default here changes stored data."""
