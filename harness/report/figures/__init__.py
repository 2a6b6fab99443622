"""Matplotlib figures: the forest plot of a project, and one plot per measurement."""
