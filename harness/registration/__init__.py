"""A registration, which is a claim with its studies and analysis, and the pure functions that decide it."""
