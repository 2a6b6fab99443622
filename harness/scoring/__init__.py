"""Scorers, which map an episode to its outcome, and the coherence check."""
