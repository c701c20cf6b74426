"""Training translators and policies."""
