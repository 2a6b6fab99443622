"""Inference under interventions. `protocols` and `provider` can be imported without torch."""
