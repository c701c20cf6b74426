"""The live interpreter as a service: rooms, their HTTP and WebSocket API, and their pages."""
