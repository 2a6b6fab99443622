"""Preregistered activation-steering experiments as pytest tests.

Every pytest run imports this package to load the plugin, so the public names in `__init__.pyi` are imported lazily.
"""

import lazy_loader

__version__ = "0.3.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
