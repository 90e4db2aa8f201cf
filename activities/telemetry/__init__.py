"""The spans, metrics and log records that activities make."""
