"""From a registration to its result. Start reading at `pipeline.py`."""
