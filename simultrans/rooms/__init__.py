"""The rooms of an event: what happens in them, how that is kept, and the work that it asks for."""
