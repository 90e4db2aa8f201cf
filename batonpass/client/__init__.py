"""Starting, answering, watching and recovering runs. None of it imports an agent."""
