"""All that exists to open what earlier releases stored."""
