"""What a learned policy observes."""
