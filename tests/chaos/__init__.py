"""Many runs, made while their workers, Temporal, the store and the model server meet faults.

The model server, the tools, the approver and the faults each write what they see to a ledger that
batonpass knows nothing of. `audit.py` reads only that. `trial.py` is the place to start reading.
"""
