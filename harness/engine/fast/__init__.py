"""The fast engine: the blocks of transformers, run once for each distinct token, with attention over a shared cache."""
