"""Parakeet, a transducer that goes on from what it has heard."""
