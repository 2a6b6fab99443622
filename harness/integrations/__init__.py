"""Inspect's model provider and Inspect's logs. These modules need the extra `inspect`."""
