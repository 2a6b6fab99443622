"""Steering directions: extraction from activations, vector files, and the on-disk cache."""
