"""Seals and run records under `prereg/`, their order in git history, and the exposure of each run."""
