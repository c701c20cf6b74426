"""What `check-model` and `check-device` try."""
