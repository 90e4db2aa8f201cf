"""What people see of a run: its status, and its page in the Temporal UI."""
