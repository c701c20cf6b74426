"""Learning an open ending for a pretrained translator."""
