"""Model files, devices and chat templates. `checkpoint`, `hub`, `messages` and `runtime` do not import torch."""
