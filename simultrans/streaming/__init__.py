"""The WAIT/COMMIT state machine and the policies that drive it."""
