"""Whisper, which guesses at a window of audio."""
