"""One SQL database for what Temporal should not hold, and the converter that sends it there."""

from batonpass.store.converter import data_converter
from batonpass.store.database import StoreUnavailable
from batonpass.store.keys import Keys
from batonpass.store.records import Claim, Memory, Pruned
from batonpass.store.store import Store

__all__ = ["Claim", "Keys", "Memory", "Pruned", "Store", "StoreUnavailable", "data_converter"]
