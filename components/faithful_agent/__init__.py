"""Train phone GUI agents that act on what the screen shows and back off when the evidence is missing.

The names in `__init__.pyi` are the whole Python interface, and each is imported at its first use. Every submodule is
private.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
