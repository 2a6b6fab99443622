"""Benchmarks. Run them one at a time on an idle machine."""
