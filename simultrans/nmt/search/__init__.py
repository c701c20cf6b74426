"""Translating whole sentences, by a beam or by sampling, and with or without a judge."""
