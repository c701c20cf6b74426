"""What is done to the source before the translator sees it, and undone afterwards."""
