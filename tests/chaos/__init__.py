"""Many trees, run while workers are killed, the server restarts and the model server fails.

The model server, the tools and the approver each write what they see to a ledger that batonpass
knows nothing of. `audit` reads only that.
"""
