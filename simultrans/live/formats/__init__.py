"""What recognisers and subtitle editors write, and the captions that we write."""
