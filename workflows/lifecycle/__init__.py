"""How an execution begins and ends, and how its checkpoint is taken up again."""
