"""YAML recipes and the steps that run them."""
