"""Translators in another process: behind a model server, or in a Ray actor."""
