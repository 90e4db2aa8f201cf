"""The audit trail: its entries, and their way to the store."""
