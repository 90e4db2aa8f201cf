"""A support desk that refunds an order, and survives the death of its worker."""
