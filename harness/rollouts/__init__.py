"""Stored rollouts: the log, its cache keys, merging, and the outcome tables that are built from it."""
