"""When to WAIT and when to COMMIT: the state machine, its features, and the policies."""
