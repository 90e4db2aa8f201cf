"""What users describe: agents, tools, bindings, hooks and models."""
