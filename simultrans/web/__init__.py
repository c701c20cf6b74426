"""The live scheduler as a service: rooms, their HTTP and WebSocket API, and their pages."""
