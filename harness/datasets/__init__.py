"""Readers for users' tables, and downloads that are pinned by digest."""
