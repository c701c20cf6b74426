"""Subtitles to publish, from a subtitle file or from speech."""
