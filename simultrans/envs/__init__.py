"""The Gymnasium env and its rewards."""
