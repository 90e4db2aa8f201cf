"""Commands to a run from outside: send, interrupt, close and spawn."""
