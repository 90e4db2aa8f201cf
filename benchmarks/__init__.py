"""batonpass beside its peers and Temporal's floor. Run it with `make bench`."""
