"""The incremental translator: its interface, back ends, caches, folders and server."""
