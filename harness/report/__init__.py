"""Presentation of results: terminal output, an HTML page, and files for a paper."""
