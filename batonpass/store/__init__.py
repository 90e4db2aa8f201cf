"""One SQL database for what Temporal should not hold."""

from batonpass.store.keys import Keys
from batonpass.store.outages import StoreUnavailable
from batonpass.store.records import Memory, Pruned
from batonpass.store.store import Store

__all__ = ["Keys", "Memory", "Pruned", "Store", "StoreUnavailable"]
