"""Engines that run in Ray actors. Workers only compute; only the driver reads and writes the project."""
