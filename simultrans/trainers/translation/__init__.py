"""Supervised training of translators and language models."""
