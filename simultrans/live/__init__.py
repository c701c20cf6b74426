"""The live session, and what goes in and out of it. It knows no terminal and no socket."""
