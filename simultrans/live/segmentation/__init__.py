"""Where sentences end, and where a long one is cut."""
