"""Hugging Face models: loading them, their families, and a decoder for each kind."""
