"""The model families. Each is a codec and a decoder."""
