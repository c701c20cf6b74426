"""Quality, latency and significance."""
